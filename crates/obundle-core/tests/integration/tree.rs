use std::num::NonZeroUsize;

use obundle_core::{Cause, Container, Event, Limit, Node, Options, Reader, Walk, open};

use crate::{all_fixtures, fixture};

fn first_child(node: &Node) -> Node {
    node.children().next().unwrap().unwrap()
}

#[test]
fn a_node_knows_its_children_its_parent_and_its_bytes() {
    let path = fixture("amd/lib.a");
    let archive = Node::File(open(&path).unwrap());
    let member = first_child(&archive);
    let section = first_child(&member);
    let container = first_child(&section);
    let image = container.children().last().unwrap().unwrap();
    assert!(matches!(
        (&section, &container, &image),
        (Node::Section(_), Node::Container(_), Node::Image(_))
    ));
    assert_eq!(
        image.location().within_path(),
        "(a.o) [.hip_fatbin, container 0, image 2]"
    );
    assert_eq!(
        *member.bytes().unwrap(),
        std::fs::read(fixture("amd/a.o")).unwrap()
    );
    assert!(
        section
            .bytes()
            .unwrap()
            .starts_with(&container.bytes().unwrap())
    );
    assert!(image.bytes().unwrap().starts_with(b"\x7fELF"));

    let ancestors = std::iter::successors(image.parent(), Node::parent);
    let expected =
        [&container, &section, &member, &archive].map(|node| node.location().to_string());
    assert_eq!(
        Vec::from_iter(ancestors.map(|node| node.location().to_string())),
        expected
    );
}

#[test]
fn an_image_outlives_its_file_and_can_change_threads() {
    let last = open(fixture("amd/comp.so"))
        .unwrap()
        .images()
        .last()
        .unwrap()
        .unwrap();
    let names = std::thread::spawn(move || {
        Vec::from_iter(last.kernels().unwrap().iter().map(|k| k.name.to_owned()))
    });
    assert!(names.join().unwrap().contains(&"spill2".to_owned()));
}

#[test]
fn the_iterator_the_walk_and_the_nodes_find_the_same_images() {
    fn descend(node: Node, found: &mut Vec<String>) {
        found.extend(matches!(node, Node::Image(_)).then(|| node.location().to_string()));
        node.children()
            .flatten()
            .for_each(|child| descend(child, found));
    }
    let locations = |container: &Container, _: &mut Reader, emit: &mut dyn FnMut(String)| {
        container
            .images()
            .for_each(|image| emit(image.location().to_string()))
    };
    let mut total = 0;
    for path in all_fixtures() {
        let file = open(&path).unwrap();
        let iterated: Vec<_> = file
            .images()
            .flatten()
            .map(|image| image.location().to_string())
            .collect();
        let (mut walked, mut descended) = (Vec::new(), Vec::new());
        let take = |event| {
            if let Event::Item(location) = event {
                walked.push(location);
            }
            Ok::<(), ()>(())
        };
        Walk::over(&file).run(locations, take).unwrap();
        descend(Node::File(file), &mut descended);
        assert_eq!(
            (&walked, &descended),
            (&iterated, &iterated),
            "{}",
            path.display()
        );
        total += iterated.len();
    }
    assert!(total > 200);
}

#[test]
fn an_error_has_its_place_and_its_cause_as_data() {
    let mut library = std::fs::read(fixture("amd/comp.so")).unwrap();
    let second = memchr::memmem::rfind(&library, b"CCOB").unwrap();
    library[second + 8..second + 12].fill(0x7f);
    let items: Vec<_> = Options::default()
        .open_bytes("lib.so", library)
        .images()
        .collect();
    let error = items.last().unwrap().as_ref().unwrap_err();
    assert!(items[0].is_ok());
    assert_eq!(
        (error.location().section(), error.location().container()),
        (Some(".hip_fatbin"), Some(1))
    );
    assert_eq!(
        (error.offset(), error.cause().damage()),
        (Some(second as u64), Some("bad-stream"))
    );

    let missing = open(fixture("missing")).unwrap_err();
    assert!(
        matches!(missing.cause(), Cause::Read(error) if error.kind() == std::io::ErrorKind::NotFound)
    );
}

#[test]
fn reading_a_file_again_does_not_count_against_its_limits() {
    let mut options = Options::default();
    options.limits.max_size = 100_000;
    let file = options.open(fixture("amd/comp.so")).unwrap();
    (0..50).for_each(|_| assert!(file.images().all(|image| image.is_ok())));
    options.limits.max_size = 1000;
    let error = options
        .open(fixture("amd/comp.so"))
        .unwrap()
        .images()
        .next()
        .unwrap()
        .unwrap_err();
    assert_eq!(error.cause().limit(), Some(Limit::Size));
}

#[test]
fn a_panic_on_a_worker_reaches_the_caller() {
    let mut options = Options::default();
    options.jobs = NonZeroUsize::new(2);
    let walk = Walk::new(&vec![fixture("amd/two.so"); 300], &options);
    let inspect = |_: &Container, _: &mut Reader, _: &mut dyn FnMut(())| {
        std::panic::resume_unwind(Box::new("inspector"))
    };
    let run = std::panic::AssertUnwindSafe(|| walk.run(inspect, |_| Ok::<(), ()>(())));
    assert_eq!(
        std::panic::catch_unwind(run).unwrap_err().downcast_ref(),
        Some(&"inspector")
    );
}

#[test]
fn a_file_that_is_written_to_while_it_is_read_is_an_error() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("lib.so");
    std::fs::copy(fixture("amd/two.so"), &path).unwrap();
    let file = open(&path).unwrap();
    std::fs::File::options()
        .write(true)
        .open(&path)
        .unwrap()
        .set_modified(std::time::UNIX_EPOCH)
        .unwrap();
    let last = file.images().last().unwrap().unwrap_err();
    assert!(matches!(
        last.cause(),
        Cause::Changed {
            has_shrunk: false,
            ..
        }
    ));
}
