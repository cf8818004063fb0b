//! repack's own parsers, each behind a function that takes any bytes and must neither panic nor hang.
//! The property tests and the fuzz targets share them.

use std::collections::BTreeMap;
use std::hint::black_box;
use std::path::Path;

use rattler_conda_types::Subdir;

fn on_disk<T>(name: &str, bytes: &[u8], read: impl FnOnce(&Path) -> T) -> T {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join(name), bytes).unwrap();
    read(&folder.path().join(name))
}

/// Selectors, Jinja and the YAML tree. Gives the first output's build number.
pub fn recipe(bytes: &[u8]) -> Option<u64> {
    on_disk("meta.yaml", bytes, |recipe| {
        let environ = BTreeMap::new();
        let request = repack_recipe::RenderRequest::new(recipe, Subdir::Linux64, &environ);
        let rendered = repack_recipe::render(&request).ok()?;
        let plan = &rendered.jobs.first()?.preferred;
        Some(plan.outputs[0].step.build_number)
    })
}

/// ELF and PE, with their fat binaries and offload bundles.
pub fn binary(bytes: &[u8]) -> bool {
    on_disk("library.dll", bytes, |file| {
        let Ok(Some(binary)) = repack_audit::Binary::read(file) else {
            return false;
        };
        // What follows from damaged facts must not panic either.
        black_box(binary.is_sound());
        black_box(binary.glibc());
        true
    })
}

/// The survey of a file's GPU code, and the rewriter. Gives whether the file was slimmed, which must then be provable.
pub fn gpu_code(bytes: &[u8]) -> bool {
    on_disk("whole.so", bytes, |whole| {
        let gpus = ["sm_90", "gfx90a"]
            .iter()
            .flat_map(|name| name.parse())
            .collect();
        let slim = whole.with_file_name("slim.so");
        std::fs::hard_link(whole, &slim).unwrap();
        let Ok(code) = repack_gpu::GpuCode::read(&slim) else {
            return false;
        };
        black_box((code.weights(), code.leftovers("", &gpus)));
        let is_slimmed = repack_audit::slim(&code, &gpus)
            .is_ok_and(|slimmed| slimmed.is_some_and(|slimmed| slimmed.checked.is_some()));
        if is_slimmed {
            let scratch = whole.parent().unwrap();
            let change = repack_audit::unexplained_by_slimming(whole, &slim, &gpus, false, scratch);
            assert_eq!(change.unwrap(), None);
        }
        is_slimmed
    })
}

pub fn manifest(bytes: &[u8]) -> bool {
    repack_scaffold::Manifest::parse(bytes, "manifest").is_ok_and(|manifest| {
        manifest
            .draft("libtiny", "https://example.com", None)
            .is_ok()
    })
}

pub fn package(bytes: &[u8]) -> bool {
    on_disk("a-1-0.conda", bytes, |file| {
        repack_package::verify(file).is_ok_and(|info| info.provenance().is_ok())
    })
}

/// Any format of source archive, since the contents decide.
pub fn archive(bytes: &[u8]) -> bool {
    on_disk("source.tar", bytes, |path| {
        let file = repack_source::Fetched {
            offered_name: None,
            path: path.to_owned(),
            name: "source.tar".into(),
            sha256: String::new(),
            warnings: Vec::new(),
        };
        let placement = repack_source::Placement {
            destination: &path.with_file_name("work"),
            name: &file.name,
            unpack: true,
            hoist: true,
            threads: 1,
        };
        repack_source::place_file(&file, placement, &|_, _| {}).is_ok()
    })
}
