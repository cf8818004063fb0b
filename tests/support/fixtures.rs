//! Tiny real libraries, and packages that other tools might have made.

use std::io::Write;

use serde_json::{Value, json};

use super::Sandbox;

pub const ANSWER: &str = "int answer(void) { return 42; }";
pub const CALLS_ANSWER: &str = "int answer(void); int twice(void) { return 2 * answer(); }";

impl Sandbox {
    /// Compiles `code` into the library `path`, whose name is also its SONAME.
    pub fn library(&self, path: &str, code: &str, flags: &str) {
        self.write("library.c", code);
        let (folder, name) = path.rsplit_once('/').unwrap();
        self.ok(&format!(
            "mkdir -p {folder}; cc -shared -fPIC library.c -o {path} -Wl,-soname,{name} -Wl,--no-as-needed {flags}"
        ));
    }

    pub fn patch_bytes(&self, path: &str, edit: impl FnOnce(&mut Vec<u8>)) {
        let mut bytes = std::fs::read(self.path(path)).unwrap();
        edit(&mut bytes);
        self.write(path, bytes);
    }

    /// A recipe that packages `NAME/files` as it is. `build` and `repack` are further lines of those sections.
    pub fn vendor_recipe(&self, name: &str, build: &str, rest: &str, repack: &str) {
        self.write(&format!("{name}/LICENSE"), "terms");
        let about = "about: {license: MIT, license_file: LICENSE}";
        let rule = "install:\n      - {from: '*', to: ./}";
        self.recipe(name, &format!("source: {{path: files}}\nbuild:\n  binary_relocation: false\n  {build}\n{about}\n{rest}\nextra:\n  repack:\n    {rule}\n    {repack}"));
    }

    /// Writes `folder/NAME-VERSION-0.conda`, holding `share/NAME.txt`, and gives its path.
    pub fn package(&self, folder: &str, name: &str, version: &str, contents: &str) -> String {
        let path = format!("{folder}/{name}-{version}-0.conda");
        self.write(&path, package(name, version, contents, json!({})));
        path
    }
}

pub fn tar(files: &[(&str, &[u8])]) -> Vec<u8> {
    let mut tar = tar::Builder::new(Vec::new());
    for (path, bytes) in files {
        let mut header = tar::Header::new_gnu();
        // Written directly, because the library refuses the names that some tests need.
        header.as_old_mut().name[..path.len()].copy_from_slice(path.as_bytes());
        header.set_size(bytes.len() as u64);
        header.set_mode(0o644);
        header.set_cksum();
        tar.append(&header, *bytes).unwrap();
    }
    tar.into_inner().unwrap()
}

pub fn zip(files: &[(&str, &[u8])]) -> Vec<u8> {
    let mut zip = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
    for (path, bytes) in files {
        let options = zip::write::SimpleFileOptions::default()
            .compression_method(zip::CompressionMethod::Stored);
        zip.start_file(path, options.last_modified_time(zip::DateTime::default()))
            .unwrap();
        zip.write_all(bytes).unwrap();
    }
    zip.finish().unwrap().into_inner()
}

pub fn package(name: &str, version: &str, contents: &str, about: Value) -> Vec<u8> {
    let (path, stem) = (format!("share/{name}.txt"), format!("{name}-{version}-0"));
    let index = json!({"name": name, "version": version, "build": "0", "build_number": 0, "depends": [], "subdir": "linux-64", "arch": "x86_64", "license": "MIT"});
    let paths = json!({"paths_version": 1, "paths": [{"_path": path, "path_type": "hardlink", "size_in_bytes": contents.len()}]});
    let [index, paths, about] = [index, paths, about].map(|value| value.to_string());
    let info = tar(&[
        ("info/index.json", index.as_bytes()),
        ("info/paths.json", paths.as_bytes()),
        ("info/about.json", about.as_bytes()),
        ("info/files", path.as_bytes()),
    ]);
    let [info, payload] = [info, tar(&[(&path, contents.as_bytes())])]
        .map(|tar| zstd::encode_all(&tar[..], 1).unwrap());
    zip(&[
        ("metadata.json", br#"{"conda_pkg_format_version": 2}"#),
        (&format!("pkg-{stem}.tar.zst"), &payload),
        (&format!("info-{stem}.tar.zst"), &info),
    ])
}

pub fn wheel(project: &str, version: &str, metadata: &str, files: &[(&str, &[u8])]) -> Vec<u8> {
    let (info, metadata) = (
        format!("{project}-{version}.dist-info"),
        format!("Metadata-Version: 2.1\nName: {project}\nVersion: {version}\n{metadata}"),
    );
    let names = ["METADATA", "WHEEL", "License.txt"].map(|name| format!("{info}/{name}"));
    let own = [
        (&*names[0], metadata.as_bytes()),
        (
            &names[1],
            b"Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: py3-none-any\n",
        ),
        (&names[2], b"terms"),
    ];
    zip(&[files, &own].concat())
}

fn section(name: &str, bytes: &[u8]) -> String {
    let numbers: Vec<_> = bytes.iter().map(u8::to_string).collect();
    format!(
        "__attribute__((section(\"{name}\"), aligned(8), used)) static const unsigned char code[] = {{{}}};",
        numbers.join(",")
    )
}

/// C for a fat binary with machine code for each of `targets`.
pub fn cuda_code(targets: &[u32]) -> String {
    let entry = |target: &u32| {
        [
            &[2, 0, 1, 1, 64, 0, 0, 0][..],
            &8u64.to_le_bytes(),
            &[0; 12],
            &target.to_le_bytes(),
            &[0; 32],
            &[7; 8],
        ]
        .concat()
    };
    let body: Vec<_> = targets.iter().flat_map(entry).collect();
    section(
        ".nv_fatbin",
        &[
            &0xBA55_ED50u32.to_le_bytes()[..],
            &[1, 0, 16, 0],
            &(body.len() as u64).to_le_bytes(),
            &body,
        ]
        .concat(),
    )
}

/// C for an offload bundle with an empty entry for each of `targets`.
pub fn hip_code(targets: &[&str]) -> String {
    let entry = |target: &&str| {
        let id = format!("hipv4-amdgcn-amd-amdhsa--{target}");
        [
            &[0; 16][..],
            &(id.len() as u64).to_le_bytes(),
            id.as_bytes(),
        ]
        .concat()
    };
    section(
        ".hip_fatbin",
        &[
            &b"__CLANG_OFFLOAD_BUNDLE__"[..],
            &(targets.len() as u64).to_le_bytes(),
            &Vec::from_iter(targets.iter().flat_map(entry)),
        ]
        .concat(),
    )
}

/// A 64-bit DLL whose one section holds an import table that names `import`.
pub fn dll(machine: u16, import: &str) -> Vec<u8> {
    let mut file = vec![0; 0x400];
    let mut put =
        |offset: usize, bytes: &[u8]| file[offset..offset + bytes.len()].copy_from_slice(bytes);
    put(0, b"MZ");
    put(0x40, b"PE\0\0");
    put(0x148, b".idata");
    put(0x240, import.as_bytes());
    // The machine, one section, the optional header's size, the DLL flag and the PE32+ magic.
    for (offset, value) in [
        (0x44, machine),
        (0x46, 1),
        (0x54, 240),
        (0x56, 0x2022),
        (0x58, 0x20b),
    ] {
        put(offset, &value.to_le_bytes());
    }
    let (directories, section) = (
        [(0x3c, 0x40u32), (0xc4, 16), (0xd0, 0x1000), (0xd4, 40)],
        [
            (0x150, 0x200),
            (0x154, 0x1000),
            (0x158, 0x200),
            (0x15c, 0x200),
        ],
    );
    for (offset, value) in [directories, section]
        .concat()
        .into_iter()
        .chain([(0x20c, 0x1040), (0x210, 0x1080)])
    {
        put(offset, &value.to_le_bytes());
    }
    file
}
