//! Opening containers, and reading their images.

use std::sync::{Arc, OnceLock};

use gpu_code_object::{CodeObject, CubinFront, Kernel};
use offload_bundle::compressed::Header;
use offload_bundle::{EntryId, host};

use super::describe::{describe, mark_duplicates, unmark_other_units};
use super::{Container, ContainerData, File, Image, Listing, Unopened, triton};
use crate::error::{Cause, Error, Locate, Location, Resource, Result};
use crate::format;
use crate::format::container::{External, Layout, Opening, Payloads, Request};
use crate::format::file::Checks;
use crate::format::image_info::{ImageInfo, Kind};
use crate::io::source::{Bytes, Rope};

/// No compiler's kernel takes fewer bytes of a file than this, however well it is compressed.
const MIN_KERNEL_LEN: u64 = 16;

impl Unopened {
    pub fn open(self) -> Result<Container> {
        let bytes = self.file.load()?.slice(self.extent.range());
        let check_hash = self.file.options().checks >= Checks::Hashes;
        let opened = match self.open_bytes(&bytes, check_hash) {
            Err(cause @ Cause::Container(offload_bundle::Error::HashMismatch { .. })) => {
                let wrong_hash = Some(cause.at(&self.location));
                self.open_bytes(&bytes, false)
                    .map(|data| ContainerData { wrong_hash, ..data })
            }
            opened => opened,
        };
        Ok(Container(Arc::new(opened.at(&self.location)?)))
    }

    fn open_bytes(&self, bytes: &Bytes, check_hash: bool) -> Result<ContainerData, Cause> {
        let (budget, options, size) = (self.file.budget(), self.file.options(), self.extent.size);
        budget.check()?;
        let context = Opening {
            budget,
            check_hash,
            is_nested: self.file.is_nested(),
            skims: options.skims && !check_hash,
        };
        let table = self.extent.format.open(bytes, &context)?;
        let sizes = table.entries.iter().map(|entry| entry.info.size);
        budget.add_payloads::<Cause>(sizes, size.stored, size.plain)?;
        budget
            .container_limits()
            .check_entries(table.entries.len() as u64)?;
        budget.add_entries(table.entries.iter().map(|entry| entry.info.names_len()))?;

        let is_alone = table.layout == Layout::Embedded;
        let mut images = describe(table.entries, &*table.payloads, is_alone)?;
        if size.is_stream && images.iter().any(|image| image.kind == Kind::Nested) {
            budget.add(Resource::Spooled, size.plain)?;
        }
        mark_duplicates(&mut images);
        if table.layout == Layout::OffloadBinary {
            unmark_other_units(&mut images, &*table.payloads);
        }
        let on_disk = self.file.root().load().ok();
        for (index, image) in images.iter_mut().enumerate() {
            image.index = index;
            if let (Some(on_disk), None) = (&on_disk, image.compression) {
                let payload = table.payloads.get(index).ok();
                let range = payload.and_then(|payload| on_disk.range_of(&payload));
                image.offset = range.map(|range| range.start as u64);
            }
            image.is_selected = options.selection.admits(image);
        }
        Ok(ContainerData {
            place: self.clone(),
            bytes: bytes.clone(),
            layout: table.layout,
            header: table.header,
            images,
            payloads: table.payloads.into(),
            wrong_hash: None,
        })
    }
}

impl Container {
    /// Where it is.
    pub fn location(&self) -> &Location {
        &self.0.place.location
    }

    /// The file or member that it is in.
    pub fn file(&self) -> &File {
        &self.0.place.file
    }

    /// How it lays out its images.
    pub fn layout(&self) -> Layout {
        self.0.layout
    }

    /// The container as it is stored. For [`Layout::Sections`], the whole object. For
    /// [`Layout::Kpack`], whose images lie apart, nothing.
    pub fn bytes(&self) -> &Bytes {
        &self.0.bytes
    }

    /// The bytes on disk that one stored byte of its images takes: see [`File::density`].
    pub fn density(&self) -> f64 {
        self.external()
            .map_or(self.file().density(), |external| external.density)
    }

    /// Where it starts in its file.
    pub(crate) fn start(&self) -> usize {
        self.0.place.extent.start
    }

    pub(crate) fn external(&self) -> Option<&Arc<External>> {
        self.0.place.extent.format.external()
    }

    /// The header, if it is a compressed bundle.
    pub fn header(&self) -> Option<&Header> {
        self.0.header.as_ref()
    }

    /// Whether it was found by searching, in data that is not meant for containers.
    pub fn is_embedded(&self) -> bool {
        self.0.place.extent.is_embedded
    }

    /// Whether host code decides if it is loaded, as opposed to a runtime that is handed it at
    /// start-up. In a host file without section headers, any bundle may be of the second sort.
    pub(crate) fn is_optional(&self) -> bool {
        let is_host_file =
            || (self.file().load()).is_ok_and(|bytes| format::recognise(&bytes).is_some());
        self.layout() == Layout::Embedded
            || self.is_embedded() && (self.0.place.section.is_some() || !is_host_file())
    }

    pub(crate) fn is_first_in_section(&self) -> bool {
        let place = &self.0.place;
        (place.section.as_ref()).is_some_and(|section| section.range.start == place.extent.start)
    }

    /// Whether it lies in a section that only a device link reads.
    pub fn is_in_prelink_section(&self) -> bool {
        let section = self.0.place.section.as_ref();
        self.layout() == Layout::Sections || section.is_some_and(|section| section.is_prelink)
    }

    /// The description of each image, in stored order.
    pub fn infos(&self) -> &[ImageInfo] {
        &self.0.images
    }

    /// The descriptions of the images that the selection admits.
    pub fn selected(&self) -> impl Iterator<Item = &ImageInfo> {
        self.infos().iter().filter(|image| image.is_selected)
    }

    /// The images, in stored order.
    pub fn images(&self) -> impl Iterator<Item = Image> {
        self.infos().iter().map(|info| self.image(info))
    }

    /// The node for one of its [`infos`](Self::infos).
    pub fn image(&self, info: &ImageInfo) -> Image {
        Image {
            container: self.clone(),
            index: info.index,
            location: self.location_of(info),
            payload: OnceLock::new(),
        }
    }

    /// Where one of its images is.
    pub fn location_of(&self, image: &ImageInfo) -> Location {
        let location = self.location().with_image(image.index);
        match (self.layout(), &image.id) {
            (Layout::Sections, Some(id)) => {
                location.with_section(host::section_name(id.as_str()).into())
            }
            _ => location,
        }
    }

    /// The IDs of a bundle's entries.
    pub fn ids(&self) -> impl Iterator<Item = &EntryId> {
        self.infos().iter().filter_map(|image| image.id.as_ref())
    }

    /// Whether any selected image is machine code.
    pub fn has_machine_code(&self) -> bool {
        self.selected().any(|image| image.kind.is_machine_code())
    }

    /// Visits each wanted image with its bytes, holding only one decompressed image at a time.
    ///
    /// It fails if the container as a whole cannot be read, so that nothing from it can be trusted.
    pub fn read(
        &self,
        wanted: impl Fn(&ImageInfo) -> bool,
        mut visit: impl FnMut(&ImageInfo, Result<&Bytes>),
    ) -> Result<()> {
        let budget = self.file().budget();
        let request = |image: &ImageInfo| Request {
            index: image.index,
            max_len: u64::MAX,
        };
        let requests: Vec<_> = self
            .infos()
            .iter()
            .filter(|image| wanted(image))
            .map(request)
            .collect();
        let mut visit = |index: usize, payload: Result<&Bytes, Cause>| {
            if budget.check().is_ok() {
                let image = &self.infos()[index];
                let payload = payload.map_err(|cause| cause.at(&self.location_of(image)));
                visit(image, payload.clone());
                payload.iter().for_each(|payload| payload.release());
            }
        };
        budget.check().at(self.location())?;
        self.0
            .payloads
            .read(&requests, &mut visit)
            .at(self.location())?;
        budget.check().at(self.location())
    }

    /// An image as a file of its own: without a fatbin's padding, and for the host entry of an
    /// object, the object without its device code.
    pub fn as_file(&self, image: &ImageInfo, payload: &Bytes) -> Result<Rope, Cause> {
        self.0.payloads.as_file(image.kind, payload)
    }

    /// The same container, in which the images that `is_selected` accepts are the selected ones.
    pub(crate) fn reselected(&self, is_selected: impl Fn(&ImageInfo) -> bool) -> Container {
        let mut data = ContainerData::clone(&self.0);
        for image in &mut data.images {
            image.is_selected = is_selected(image);
        }
        Container(Arc::new(data))
    }

    /// The kernels of one of its images, which count towards the file's limit.
    ///
    /// Their figures are those of the selection's GPU, and of the launch that Triton has recorded.
    pub fn kernels<'a>(&self, object: &CodeObject<'a>) -> Result<Vec<Kernel<'a>>, Cause> {
        let (file, mut kernels) = (self.file(), object.kernels()?);
        self.count_kernels(kernels.len())?;
        if self.has_implausibly_many_kernels() {
            drop(kernels);
            file.0
                .context
                .counted
                .get_or_init(|| self.count_all_kernels());
            file.budget().check()?;
            kernels = object.kernels()?;
        }
        if self.layout() == Layout::Bare {
            triton::set_launch(file, &mut kernels);
        }
        if let Some(gpu) = file.options().selection.gpu() {
            for kernel in &mut kernels {
                kernel.set_gpu(gpu.target());
            }
        }
        Ok(kernels)
    }

    /// The front of a cubin, if that is to be had for less than reading it.
    pub(crate) fn skim(&self, image: &ImageInfo) -> Option<CubinFront> {
        self.file().budget().check().ok()?;
        self.0.payloads.skim(image.index)
    }

    /// Counts kernels or functions towards the file's limit.
    pub fn count_kernels(&self, count: usize) -> Result<(), Cause> {
        Ok(self.file().budget().add(Resource::Kernels, count as u64)?)
    }

    fn has_implausibly_many_kernels(&self) -> bool {
        let (file, budget) = (self.file(), self.file().budget());
        let count = budget.used(Resource::Kernels);
        file.0.context.counted.get().is_none()
            && count > budget.limit(Resource::Kernels) / 10
            && count > file.root().cost_to_list().0 / MIN_KERNEL_LEN
    }

    /// No header declares the number of kernels. Counting them all now refuses a file over the limit
    /// before the caller has printed or kept millions of them.
    fn count_all_kernels(&self) {
        let (budget, root) = (self.file().budget(), self.file().root());
        let again = root.restarted(root.options());
        again.0.context.counted.get_or_init(|| ());
        for image in again.images_on_this_budget().flatten() {
            _ = image.kernels();
        }
        let total = again.budget().used(Resource::Kernels);
        if total > budget.limit(Resource::Kernels) {
            _ = budget.add(Resource::Kernels, total);
        }
    }

    /// The files that its images hold. All are listed now, so that their sizes are added up before
    /// any is expanded.
    pub(crate) fn nested(&self) -> Vec<(File, Listing)> {
        let nested = self
            .infos()
            .iter()
            .filter(|image| image.kind == Kind::Nested);
        let files = nested.filter_map(|info| self.image(info).nested());
        let mut listed = Vec::new();
        for file in files {
            let listing = file.list();
            listed.push((file, listing));
            if self.file().budget().check().is_err() {
                break;
            }
        }
        listed
    }

    pub(crate) fn wrong_hash(&self) -> Option<&Error> {
        self.0.wrong_hash.as_ref()
    }

    pub(crate) fn payloads(&self) -> &dyn Payloads {
        &*self.0.payloads
    }
}
