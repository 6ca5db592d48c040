//! Variables that are missing or lead nowhere.
//!
//! One that leads somewhere is the user's choice, and is never overridden.

use std::ops::Range;
use std::path::Path;

use super::Advice;
use crate::toolchain::install::{DEVICE_LIB_VARIABLE, Install, Vendor};
use crate::toolchain::layouts::{CUDA, ROCM};
use crate::toolchain::setting::Setting;

const XLA_DATA_DIR: &str = "--xla_gpu_cuda_data_dir=";

impl Advice<'_> {
    pub(super) fn root_variables(&mut self, vendor: Vendor, install: Option<&Install>) {
        let layouts = vendor.layouts();
        let root = install.map(|install| install.root.as_path());
        for name in layouts.variables {
            let Some(value) = self.machine.variable(name) else {
                continue;
            };
            if !value.is_dir() {
                self.replace_dead(name, &value, "is not a directory", root);
            } else if layouts.bitcode_dir(&value).is_none() && !layouts.is_marked(&value) {
                // It may hold the runtime alone, which some builds want.
                let why = format!("holds no {vendor} compiler or bitcode");
                let message = format!("{name} is {}, which {why}", value.display());
                let fix = match root {
                    Some(root) => format!("set it to {}", root.display()),
                    None => format!("install {vendor} there"),
                };
                self.report("empty-variable", message, fix);
            }
        }
    }

    /// clang and XLA read `HIP_DEVICE_LIB_PATH`, or else `amdgcn/bitcode` under `ROCM_PATH`.
    pub(super) fn rocm_bitcode(&mut self, rocm: Option<&Install>) {
        let bitcode_dir = rocm.and_then(|rocm| rocm.bitcode_dir.as_deref());
        if let Some(value) = self.machine.variable(DEVICE_LIB_VARIABLE) {
            if !ROCM.is_bitcode_dir(&value) {
                self.replace_dead(
                    DEVICE_LIB_VARIABLE,
                    &value,
                    "holds no device bitcode",
                    bitcode_dir,
                );
            }
            return;
        }
        let Some((rocm, bitcode_dir)) = rocm.zip(bitcode_dir) else {
            return;
        };
        let suffices = |root: &Path| ROCM.is_bitcode_dir(&root.join("amdgcn/bitcode"));
        match self.machine.variable("ROCM_PATH") {
            None if suffices(&rocm.root) => self.set("ROCM_PATH", &rocm.root),
            // A dead ROCM_PATH has just been pointed at this root.
            Some(root) if suffices(if root.is_dir() { &root } else { &rocm.root }) => {}
            _ => self.set(DEVICE_LIB_VARIABLE, bitcode_dir),
        }
    }

    pub(super) fn cuda_home(&mut self, cuda: &Install) {
        if CUDA
            .variables
            .iter()
            .all(|name| self.machine.variable(name).is_none())
        {
            self.set("CUDA_HOME", &cuda.root);
        }
    }

    /// XLA reads no variable for libdevice but this flag.
    pub(super) fn xla_data_dir(&mut self, cuda: Option<&Install>) {
        let flags = self.machine.variable("XLA_FLAGS").unwrap_or_default();
        let Ok(mut flags) = flags.into_os_string().into_string() else {
            return;
        };
        let root = cuda
            .filter(|cuda| cuda.bitcode_dir.is_some())
            .map(|cuda| &cuda.root);
        if let Some((flag, value)) = find_data_dir(&flags) {
            if CUDA.bitcode_dir(Path::new(value)).is_some() {
                return;
            }
            let fix = match root {
                Some(root) => format!("point that flag at {}", root.display()),
                None => "remove that flag".to_owned(),
            };
            let message = format!("XLA_FLAGS has {XLA_DATA_DIR}{value}, which holds no libdevice");
            self.report("dead-variable", message, fix);
            flags.replace_range(flag, "");
        } else if root.is_none() {
            return;
        }
        let flag = root.map(|root| data_dir_flag(root)).unwrap_or_default();
        let flags = format!("{} {flag}", flags.trim());
        self.settings
            .push(Setting::Set("XLA_FLAGS", flags.trim().into()));
    }

    pub(super) fn set(&mut self, name: &'static str, path: &Path) {
        self.settings.push(Setting::Set(name, path.into()));
    }

    fn replace_dead(&mut self, name: &'static str, value: &Path, why: &str, good: Option<&Path>) {
        let message = format!("{name} is {}, which {why}", value.display());
        match good {
            Some(good) => {
                self.report(
                    "dead-variable",
                    message,
                    format!("set it to {}", good.display()),
                );
                self.set(name, good);
            }
            None => {
                self.report("dead-variable", message, "unset it");
                self.settings.push(Setting::Unset(name));
            }
        }
    }
}

/// Where the flag stands among XLA's, and its value without quotes.
fn find_data_dir(flags: &str) -> Option<(Range<usize>, &str)> {
    let start = flags.rfind(XLA_DATA_DIR)?;
    let rest = &flags[start + XLA_DATA_DIR.len()..];
    let (value, length) = match rest.chars().next() {
        Some(quote @ ('"' | '\'')) => rest[1..].split_once(quote).map(|(v, _)| (v, v.len() + 2))?,
        _ => rest
            .split(char::is_whitespace)
            .next()
            .map(|v| (v, v.len()))?,
    };
    Some((start..start + XLA_DATA_DIR.len() + length, value))
}

fn data_dir_flag(root: &Path) -> String {
    let root = root.to_string_lossy();
    // In double quotes XLA would take Windows' backslashes for escapes.
    let quote = if root.contains(char::is_whitespace) {
        "'"
    } else {
        ""
    };
    format!("{XLA_DATA_DIR}{quote}{root}{quote}")
}
