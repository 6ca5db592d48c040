//! What limits occupancy, and what would raise it.

use gpu_code_object::{Launch, Limiter};

use crate::*;

fn advice(file: &str, name: &str, launch: Launch) -> Option<String> {
    Some(kernel(&fixture(file), name).next_step(launch)?.to_string())
}

/// clang gives `v96` five waves, and `v97` and `v104` four.
#[test]
fn the_saving_is_the_least_that_gains_a_wave() {
    let of = |name| advice("amd/waves.co", name, Launch::default()).unwrap();
    assert_eq!(of("v104"), "8 fewer registers give 5 waves");
    assert_eq!(of("v97"), "1 fewer register gives 5 waves");
    assert!(of("padded").starts_with("8 fewer registers give 3 waves (it allocates more"));
    assert_eq!(advice("amd/k908.co", "plain", Launch::default()), None);
}

#[test]
fn limits_that_coincide_are_named_together() {
    // Five groups fit into 64 KiB with 25 blocks of 512 bytes each.
    let both = advice("amd/waves.co", "v104", Launch::new(None, 16 * 1024));
    assert_eq!(
        both.unwrap(),
        "8 fewer registers and 3584 fewer bytes of shared memory give 5 waves"
    );
}

#[test]
fn a_block_size_is_suggested_where_no_saving_helps() {
    let small = advice("nvidia/k80.cubin", "plain", Launch::new(Some(32), 0));
    assert_eq!(small.unwrap(), "blocks of 64 threads give 64 warps");
}

#[test]
fn the_advised_shared_memory_gives_the_advised_occupancy() {
    let data = fixture("nvidia/k80.cubin");
    let kernel = kernel(&data, "plain");
    let launch = |shared| Launch::new(Some(128), shared);
    let waves = |shared| kernel.occupancy(launch(shared)).unwrap().waves;
    let step = kernel.next_step(launch(40_000)).unwrap();
    let [saving] = step.savings[..] else {
        panic!("{step}")
    };
    assert_eq!(saving.resource.key(), "shared");
    assert_eq!(waves(40_000 - saving.amount), step.waves);
    assert_eq!(waves(40_001 - saving.amount), waves(40_000));
}

#[test]
fn a_block_size_that_was_chosen_to_fit_is_not_the_limiter() {
    let names: Vec<_> = (0..100).map(|index| generate::name(index, 10)).collect();
    let data = generate::cubin(&names);
    for kernel in parse(&data).kernels().unwrap() {
        let limiter = kernel.occupancy(Launch::default()).unwrap().limiter;
        assert_eq!(
            limiter,
            (kernel.registers > Some(32)).then_some(Limiter::Registers)
        );
    }
}
