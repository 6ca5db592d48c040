//! The comgr that hands out the wrong code for compressed bundles.

use std::path::Path;

use obundle_core::Bytes;
use offload_bundle::host::Object;

use super::Advice;
use crate::toolchain::search;

const CACHE_VARIABLE: &str = "AMD_COMGR_CACHE";

impl Advice<'_> {
    /// Debian's 7.0 has one cache key for all compressed bundles, so each gets the code of the first.
    /// Unlike AMD's own build, it links LLVM dynamically.
    pub(super) fn comgr_cache(&mut self) {
        if self.machine.variable(CACHE_VARIABLE).as_deref() == Some(Path::new("0")) {
            return;
        }
        let links_llvm_21 = |path: &Path| {
            let bytes = Bytes::open(path).unwrap_or_default();
            Object::parse(&bytes)
                .is_ok_and(|it| it.needed_libraries().contains(&&b"libLLVM.so.21.1"[..]))
        };
        let found = search::glob(&self.machine.sysroot, "usr/lib/*/libamd_comgr.so.3");
        if let Some(comgr) = found.iter().find(|path| links_llvm_21(path)) {
            let message = format!(
                "{} mixes up compressed bundles in its cache",
                comgr.display()
            );
            self.report("comgr-cache", message, format!("set {CACHE_VARIABLE}=0"));
            self.set(CACHE_VARIABLE, Path::new("0"));
        }
    }
}
