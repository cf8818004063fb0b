//! Tiny real libraries, and packages that other tools might have made.

use std::io::Write;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde_json::{Value, json};

use super::gpu_code::{entry, fatbin};
use super::sandbox::Sandbox;
use super::tools::tool;

pub const ANSWER: &str = "int answer(void) { return 42; }";
pub const CALLS_ANSWER: &str = "int answer(void); int twice(void) { return 2 * answer(); }";
/// A `conda_build_config.yaml`.
pub const TWO_CUDAS: &str = "cuda_compiler_version:\n  - 11.8\n  - 12.0\n";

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
        let mut bytes = self.bytes(path);
        edit(&mut bytes);
        self.write(path, bytes);
    }

    /// Writes `key.pem`, and the self-signed `cert.pem` for 127.0.0.1.
    pub fn certificate(&self) {
        let extensions = "-addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:false";
        self.ok(&format!(
            "{} req -x509 -newkey rsa:2048 -nodes -subj /CN=test {extensions} -keyout key.pem -out cert.pem",
            tool("openssl")
        ));
    }

    /// Writes `NAME.pem` and `NAME.pub`, an Ed25519 pair unless the name starts with `p256`.
    pub fn key_pair(&self, name: &str) {
        let openssl = tool("openssl");
        let make = match name.starts_with("p256") {
            true => "ecparam -name prime256v1 -genkey",
            false => "genpkey -algorithm ed25519",
        };
        self.ok(&format!("{openssl} {make} -out {name}.pem; {openssl} pkey -in {name}.pem -pubout -out {name}.pub"));
    }

    /// Writes `osv/ID.json`, about the versions of `project` before `fixed`. `fields` are further ones.
    pub fn advisory(&self, id: &str, project: &str, fixed: &str, fields: Value) {
        let events = json!([{"introduced": "0"}, {"fixed": fixed}]);
        let mut record = json!({
            "id": id,
            "modified": "2024-01-02T03:04:05Z",
            "affected": [{"package": {"ecosystem": "PyPI", "name": project}, "ranges": [{"type": "ECOSYSTEM", "events": events}]}],
        });
        record
            .as_object_mut()
            .unwrap()
            .extend(fields.as_object().unwrap().clone());
        self.write(&format!("osv/{id}.json"), record.to_string());
    }

    /// A recipe that packages `NAME/files` as it is. `build` and `repack` are further lines of those sections.
    pub fn vendor_recipe(&self, name: &str, build: &str, rest: &str, repack: &str) {
        self.write(&format!("{name}/LICENSE"), "terms");
        let recipe = format!(
            "\
source: {{path: files}}
build:
  binary_relocation: false
  {build}
about: {{license: MIT, license_file: LICENSE}}
{rest}
extra:
  repack:
    install:
      - {{from: '*', to: ./}}
    {repack}"
        );
        self.recipe(name, &recipe);
    }

    /// Writes `folder/NAME-VERSION-0.conda`, holding `share/NAME.txt`, and gives its path.
    pub fn package(&self, folder: &str, name: &str, version: &str, contents: &str) -> String {
        let path = format!("{folder}/{name}-{version}-0.conda");
        self.write(&path, package(name, version, contents, json!({})));
        path
    }

    /// Makes a [`Self::package`] in the folder `in`, and publishes it to `channel`.
    #[track_caller]
    pub fn publish(&self, channel: &str, name: &str, version: &str, contents: &str) {
        let package = self.package("in", name, version, contents);
        self.ok(&format!("repack publish {package} --to {channel}"));
    }

    /// Writes `folder/NAME-VERSION-0.conda`, and gives its path.
    pub fn package_needing(
        &self,
        folder: &str,
        name: &str,
        version: &str,
        depends: &[&str],
    ) -> String {
        let path = format!("{folder}/{name}-{version}-0.conda");
        let about = ("info/about.json", json!({}));
        self.write(
            &path,
            package_with(name, version, version, json!({"depends": depends}), about),
        );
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

/// A `.conda` file that holds `share/NAME.txt`.
pub fn package(name: &str, version: &str, contents: &str, about: Value) -> Vec<u8> {
    package_with(
        name,
        version,
        contents,
        json!({}),
        ("info/about.json", about),
    )
}

/// Like [`package`], with further fields in its `index.json`, and one further file of JSON.
pub fn package_with(
    name: &str,
    version: &str,
    contents: &str,
    fields: Value,
    (file, json): (&str, Value),
) -> Vec<u8> {
    let path = format!("share/{name}.txt");
    let stem = format!("{name}-{version}-0");
    let mut index = json!({
        "name": name,
        "version": version,
        "build": "0",
        "build_number": 0,
        "depends": [],
        "subdir": "linux-64",
        "arch": "x86_64",
        "license": "MIT",
    });
    index
        .as_object_mut()
        .unwrap()
        .extend(fields.as_object().unwrap().clone());
    let paths = json!({
        "paths_version": 1,
        "paths": [{"_path": path, "path_type": "hardlink", "size_in_bytes": contents.len()}],
    });
    let info = tar_zst(&[
        ("info/index.json", index.to_string().as_bytes()),
        ("info/paths.json", paths.to_string().as_bytes()),
        (file, json.to_string().as_bytes()),
        ("info/files", path.as_bytes()),
    ]);
    let payload = tar_zst(&[(&path, contents.as_bytes())]);
    zip(&[
        ("metadata.json", br#"{"conda_pkg_format_version": 2}"#),
        (&format!("pkg-{stem}.tar.zst"), &payload),
        (&format!("info-{stem}.tar.zst"), &info),
    ])
}

pub fn tar_zst(files: &[(&str, &[u8])]) -> Vec<u8> {
    zstd::encode_all(&tar(files)[..], 1).unwrap()
}

/// `metadata` is further lines of the wheel's `METADATA`.
pub fn wheel(project: &str, version: &str, metadata: &str, files: &[(&str, &[u8])]) -> Vec<u8> {
    let info = format!("{project}-{version}.dist-info");
    let metadata =
        format!("Metadata-Version: 2.1\nName: {project}\nVersion: {version}\n{metadata}");
    let tags = b"Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: py3-none-any\n";
    let own: [(&str, &[u8]); 3] = [
        (&format!("{info}/METADATA"), metadata.as_bytes()),
        (&format!("{info}/WHEEL"), tags),
        (&format!("{info}/License.txt"), b"terms"),
    ];
    let mut all = [files, &own].concat();
    let record_path = format!("{info}/RECORD");
    let row = |(path, bytes): &(&str, &[u8])| {
        let digest = hex::decode(repack_digest::sha256_of_bytes(bytes)).unwrap();
        format!(
            "{path},sha256={},{}\n",
            URL_SAFE_NO_PAD.encode(digest),
            bytes.len()
        )
    };
    let record: String = all.iter().map(row).collect();
    if !files.iter().any(|(path, _)| *path == record_path) {
        all.push((&record_path, record.as_bytes()));
    }
    zip(&all)
}

/// An rpm with empty headers and one uncompressed file.
pub fn rpm(file: &str, contents: &[u8]) -> Vec<u8> {
    // The lead: the magic, version 3.0, a binary package, its machine, its system and its kind of signature.
    let mut rpm = vec![0xed, 0xab, 0xee, 0xdb, 3, 0, 0, 0, 0, 1];
    rpm.resize(96, 0);
    rpm[77] = 1;
    rpm[79] = 5;
    let empty_header = [0x8e, 0xad, 0xe8, 1, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0];
    rpm.extend(empty_header.repeat(2));
    rpm.extend(cpio_entry(file, contents));
    rpm.extend(cpio_entry("TRAILER!!!", b""));
    rpm
}

fn cpio_entry(name: &str, contents: &[u8]) -> Vec<u8> {
    let mode = 0o100_644;
    let size = contents.len();
    let name_size = name.len() + 1;
    let mut entry = b"070701".to_vec();
    for field in [1, mode, 0, 0, 1, 0, size, 0, 0, 0, 0, name_size, 0] {
        write!(entry, "{field:08x}").unwrap();
    }
    write!(entry, "{name}\0").unwrap();
    entry.resize(entry.len().next_multiple_of(4), 0);
    entry.extend(contents);
    entry.resize(entry.len().next_multiple_of(4), 0);
    entry
}

/// C that puts `bytes` into the section `name`.
fn section(name: &str, bytes: &[u8]) -> String {
    let numbers: Vec<_> = bytes.iter().map(u8::to_string).collect();
    format!(
        "__attribute__((section(\"{name}\"), aligned(8), used)) static const unsigned char code[] = {{{}}};",
        numbers.join(",")
    )
}

/// C for a fat binary with machine code for each of `targets`.
pub fn cuda_code(targets: &[u32]) -> String {
    let entries = targets
        .iter()
        .map(|target| entry(&format!("sm_{target}"), &[7; 8]));
    section(".nv_fatbin", &fatbin(&entries.collect::<Vec<_>>()))
}

/// C for an offload bundle with an empty entry for each of `targets`.
pub fn hip_code(targets: &[&str]) -> String {
    let mut bundle = b"__CLANG_OFFLOAD_BUNDLE__".to_vec();
    bundle.extend((targets.len() as u64).to_le_bytes());
    for target in targets {
        let id = format!("hipv4-amdgcn-amd-amdhsa--{target}");
        // The offset and the size of its code.
        bundle.extend([0; 16]);
        bundle.extend((id.len() as u64).to_le_bytes());
        bundle.extend(id.as_bytes());
    }
    section(".hip_fatbin", &bundle)
}

/// A 64-bit DLL whose one section holds an import table that names `import`.
pub fn dll(machine: u16, import: &str) -> Vec<u8> {
    let fields: &[(usize, &[u8])] = &[
        // The DOS header, which says where the PE header is.
        (0, b"MZ"),
        (0x3c, &0x40u32.to_le_bytes()),
        // The PE header: the machine, one section, the optional header's size and the DLL flag.
        (0x40, b"PE\0\0"),
        (0x44, &machine.to_le_bytes()),
        (0x46, &1u16.to_le_bytes()),
        (0x54, &240u16.to_le_bytes()),
        (0x56, &0x2022u16.to_le_bytes()),
        // The optional header: the PE32+ magic, 16 directories, and the import table's address and size.
        (0x58, &0x20bu16.to_le_bytes()),
        (0xc4, &16u32.to_le_bytes()),
        (0xd0, &0x1000u32.to_le_bytes()),
        (0xd4, &40u32.to_le_bytes()),
        // The section: its size and address in memory, then its size and offset in the file.
        (0x148, b".idata"),
        (0x150, &0x200u32.to_le_bytes()),
        (0x154, &0x1000u32.to_le_bytes()),
        (0x158, &0x200u32.to_le_bytes()),
        (0x15c, &0x200u32.to_le_bytes()),
        // The one import: the addresses of its name and of its thunks, then that name.
        (0x20c, &0x1040u32.to_le_bytes()),
        (0x210, &0x1080u32.to_le_bytes()),
        (0x240, import.as_bytes()),
    ];
    let mut file = vec![0; 0x400];
    for &(offset, bytes) in fields {
        file[offset..offset + bytes.len()].copy_from_slice(bytes);
    }
    file
}
