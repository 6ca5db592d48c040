//! Encodes the rows of one image as [`Format::encode`] would. What they share is encoded once,
//! and a key that `--fields` leaves out costs nothing.

use gpu_code_object::{Kernel, Limiter};
use obundle_core::kernel::figures::{Field, Figures};
use obundle_core::kernel::rows::KernelRow;

use super::row::Origin;
use crate::cli::report::{Column, Format};

/// About what the keys and figures of a row take.
const BYTES_PER_COLUMN: usize = 24;

/// Where a column's value comes from.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Source {
    Image,
    Name,
    Figure(Field),
    ScratchIsLowerBound,
    Limiter,
    Demangled,
    Arguments,
}

impl Source {
    fn of(column: &Column) -> Source {
        match column.key.as_str() {
            "name" => Source::Name,
            "scratch_is_lower_bound" => Source::ScratchIsLowerBound,
            "limiter" => Source::Limiter,
            "demangled" => Source::Demangled,
            "args" => Source::Arguments,
            key => Field::all()
                .find(|field| field.key() == key)
                .map_or(Source::Image, Source::Figure),
        }
    }
}

pub struct Encoder<'a> {
    format: Format,
    /// Tells which of the optional keys are there.
    blank: &'a KernelRow<'a>,
    sources: Vec<Source>,
}

pub struct ImageEncoder<'a> {
    encoder: &'a Encoder<'a>,
    columns: Vec<Column>,
    out: Vec<u8>,
}

impl<'a> Encoder<'a> {
    pub fn new(format: Format, blank: &'a KernelRow<'a>) -> Self {
        Encoder {
            format,
            blank,
            sources: format.columns(blank).iter().map(Source::of).collect(),
        }
    }

    pub fn begin_image(&self, origin: &Origin, kernels: &[Kernel<'_>]) -> ImageEncoder<'_> {
        let columns = self.format.columns(&KernelRow {
            demangled: self.blank.demangled,
            args: self.blank.args,
            ..origin.sheet_row("", Figures::default())
        });
        let mut capacity = kernels.len() * columns.len() * BYTES_PER_COLUMN;
        if self.sources.contains(&Source::Name) {
            capacity += kernels
                .iter()
                .map(|kernel| kernel.name.len())
                .sum::<usize>();
        }
        ImageEncoder {
            encoder: self,
            columns,
            out: Vec::with_capacity(capacity),
        }
    }
}

impl ImageEncoder<'_> {
    pub fn add(&mut self, row: &KernelRow<'_>) {
        let (format, figures, out) = (self.encoder.format, &row.figures, &mut self.out);
        format.begin_row(out);
        for (column, source) in self.columns.iter().zip(&self.encoder.sources) {
            out.extend(&column.lead);
            match *source {
                Source::Image => out.extend(&column.value),
                Source::Name => format.write_text(row.name, out),
                Source::Figure(field) => format.write_value(&figures.get(field), out),
                Source::ScratchIsLowerBound => {
                    format.write_value(&figures.scratch_is_lower_bound, out)
                }
                Source::Limiter => format.write_value(&figures.limiter.map(Limiter::key), out),
                Source::Demangled => format.write_text(row.demangled.unwrap_or(row.name), out),
                Source::Arguments => format.write_value(&row.args, out),
            }
        }
        format.end_row(out);
    }

    pub fn finish(self) -> Vec<u8> {
        self.out
    }
}
