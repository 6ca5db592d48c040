//! Code objects of any size, laid out as the compilers lay them out.

const SHT_PROGBITS: u32 = 1;
const SHT_SYMTAB: u32 = 2;
const SHT_STRTAB: u32 = 3;
const SHT_NOTE: u32 = 7;
const SHT_DYNSYM: u32 = 11;
const SHT_SYMTAB_SHNDX: u32 = 18;
const SHT_CUDA_INFO: u32 = 0x7000_0000;
const GLOBAL_OBJECT: u8 = 0x11;
const GLOBAL_FUNC: u8 = 0x12;

/// A mangled name of about `len` bytes that, like a template's, differs from its
/// neighbours only near the end.
pub fn name(index: usize, len: usize) -> String {
    format!("_Z{len}{}ILi{index}EEvPf", "k".repeat(len))
}

pub fn registers(index: usize) -> u32 {
    8 + index as u32 % 100
}

pub fn code_size(index: usize) -> usize {
    16 + index % 4 * 16
}

/// A V5 code object for gfx908 whose metadata lists `names` in the given order.
pub fn amdgpu(names: &[String], order: impl ExactSizeIterator<Item = usize>) -> Vec<u8> {
    let mut metadata = vec![0x81];
    string(&mut metadata, "amdhsa.kernels");
    metadata.push(0xdd);
    metadata.extend((order.len() as u32).to_be_bytes());
    for index in order {
        kernel_record(&mut metadata, &names[index], registers(index));
    }
    let mut note = words(&[7, metadata.len() as u32, 32]);
    note.extend(b"AMDGPU\0\0");
    note.append(&mut metadata);
    note.resize(note.len().next_multiple_of(4), 0);

    // Every section is at address 0, so a symbol's value is its offset there.
    let (mut symbols, mut descriptors, mut text) = (Symbols::new(), Vec::new(), Vec::new());
    for (index, name) in names.iter().enumerate() {
        symbols.add(name, [GLOBAL_FUNC, 0], 1, text.len(), code_size(index));
        symbols.add(
            &format!("{name}.kd"),
            [GLOBAL_OBJECT, 0],
            2,
            descriptors.len(),
            64,
        );
        let entry = text.len() as i64 - descriptors.len() as i64;
        descriptors.extend([&[0; 16][..], &entry.to_le_bytes(), &[0; 40]].concat());
        text.resize(text.len() + code_size(index), 0);
    }
    let mut elf = Elf::new();
    elf.add(".text", SHT_PROGBITS, [0, 0], &text);
    elf.add(".rodata", SHT_PROGBITS, [0, 0], &descriptors);
    elf.add(".note", SHT_NOTE, [0, 0], &note);
    let strings = elf.add(".dynstr", SHT_STRTAB, [0, 0], &symbols.names);
    elf.add(".dynsym", SHT_DYNSYM, [strings, 0], &symbols.entries);
    elf.finish([64, 3], 224, 0x530)
}

fn kernel_record(out: &mut Vec<u8>, name: &str, registers: u32) {
    let figures = [
        (".group_segment_fixed_size", 0),
        (".kernarg_segment_size", 96),
        (".max_flat_workgroup_size", 64),
        (".private_segment_fixed_size", 0),
        (".sgpr_count", 20),
        (".sgpr_spill_count", 0),
        (".vgpr_count", registers as u8),
        (".vgpr_spill_count", 0),
        (".wavefront_size", 64),
    ];
    out.push(0x80 | (3 + figures.len() as u8));
    string(out, ".args");
    out.push(0x90 | 12);
    for arg in 0..12 {
        out.push(0x83);
        for (key, value) in [(".offset", arg * 8), (".size", 8)] {
            string(out, key);
            out.push(value);
        }
        string(out, ".value_kind");
        string(out, "global_buffer");
    }
    for text in [".name", name, ".symbol", &format!("{name}.kd")] {
        string(out, text);
    }
    for (key, value) in figures {
        string(out, key);
        out.push(value);
    }
}

fn string(out: &mut Vec<u8>, text: &str) {
    if text.len() < 32 {
        out.push(0xa0 | text.len() as u8);
    } else {
        out.push(0xda);
        out.extend((text.len() as u16).to_be_bytes());
    }
    out.extend(text.as_bytes());
}

/// An ABI 8 cubin for sm_90.
pub fn cubin(names: &[String]) -> Vec<u8> {
    let (mut elf, mut symbols, mut module_info) = (Elf::new(), Symbols::new(), Vec::new());
    let mut parameters = Vec::new();
    for arg in (0..12).rev() {
        parameters.extend(words(&[0x000c_1704, 0, arg | (arg * 8) << 16, 8 << 18]));
    }
    for (index, name) in names.iter().enumerate() {
        let (symbol, code) = (index as u32 + 1, vec![0; code_size(index)]);
        let text = elf.add(&format!(".text.{name}"), SHT_PROGBITS, [0, symbol], &code);
        elf.add(
            &format!(".nv.info.{name}"),
            SHT_CUDA_INFO,
            [0, text],
            &parameters,
        );
        elf.add(
            &format!(".nv.constant0.{name}"),
            SHT_PROGBITS,
            [0, text],
            &[0; 96],
        );
        symbols.add(name, [GLOBAL_FUNC, 0x10], text, 0, code.len());
        module_info.extend(words(&[0x0008_2f04, symbol, registers(index)]));
        module_info.extend(words(&[0x0008_1204, symbol, 0]));
    }
    elf.add(".nv.info", SHT_CUDA_INFO, [0, 0], &module_info);
    let strings = elf.add(".strtab", SHT_STRTAB, [0, 0], &symbols.names);
    let table = elf.add(".symtab", SHT_SYMTAB, [strings, 0], &symbols.entries);
    elf.add(
        ".symtab_shndx",
        SHT_SYMTAB_SHNDX,
        [table, 0],
        &words(&symbols.sections),
    );
    elf.finish([0x41, 8], 190, 90 << 8)
}

fn words(values: &[u32]) -> Vec<u8> {
    values
        .iter()
        .flat_map(|value| value.to_le_bytes())
        .collect()
}

/// Appends a name to a string table and returns its offset.
fn intern(table: &mut Vec<u8>, name: &str) -> u32 {
    let offset = table.len() as u32;
    table.extend(name.as_bytes());
    table.push(0);
    offset
}

struct Symbols {
    entries: Vec<u8>,
    names: Vec<u8>,
    sections: Vec<u32>,
}

impl Symbols {
    fn new() -> Self {
        Symbols {
            entries: vec![0; 24],
            names: vec![0],
            sections: vec![0],
        }
    }

    fn add(
        &mut self,
        name: &str,
        info_and_other: [u8; 2],
        section: u32,
        value: usize,
        size: usize,
    ) {
        let short_index = if section < 0xff00 {
            section as u16
        } else {
            0xffff
        };
        self.entries
            .extend(intern(&mut self.names, name).to_le_bytes());
        self.entries.extend(info_and_other);
        self.entries.extend(short_index.to_le_bytes());
        self.entries
            .extend(words(&[value as u32, 0, size as u32, 0]));
        self.sections.push(section);
    }
}

/// An ELF file of less than 4 GB.
struct Elf {
    file: Vec<u8>,
    names: Vec<u8>,
    headers: Vec<[u32; 16]>,
}

impl Elf {
    fn new() -> Self {
        Elf {
            file: vec![0; 64],
            names: b"\0.shstrtab\0".to_vec(),
            headers: vec![[0; 16]],
        }
    }

    fn add(&mut self, name: &str, kind: u32, [link, info]: [u32; 2], contents: &[u8]) -> u32 {
        let name = intern(&mut self.names, name);
        let (offset, size) = (self.file.len() as u32, contents.len() as u32);
        self.headers.push([
            name, kind, 0, 0, 0, 0, offset, 0, size, 0, link, info, 0, 0, 0, 0,
        ]);
        self.file.extend(contents);
        self.headers.len() as u32 - 1
    }

    fn finish(mut self, abi: [u8; 2], machine: u32, flags: u32) -> Vec<u8> {
        let names = std::mem::take(&mut self.names);
        let names = self.add("", SHT_STRTAB, [0, 0], &names);
        self.headers[names as usize][0] = 1;
        // Extended numbering, which works for any number of sections.
        (self.headers[0][8], self.headers[0][10]) = (names + 1, names);

        let table = self.file.len() as u32;
        let ident = [&b"\x7fELF\x02\x01\x01"[..], &abi, &[0; 7]].concat();
        let fields = [
            3 | machine << 16,
            1,
            0,
            0,
            0,
            0,
            table,
            0,
            flags,
            64,
            64 << 16,
            0xffff << 16,
        ];
        self.file[..64].copy_from_slice(&[ident, words(&fields)].concat());
        self.file.extend(words(self.headers.as_flattened()));
        self.file
    }
}
