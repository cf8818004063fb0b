//! Containers of GPU code, and libraries that hold them as the vendors' compilers arrange it.

use std::fmt::Write as _;
use std::io::Write as _;

use rattler_digest::{Md5, compute_bytes_digest};

use super::Sandbox;

/// Writes the first `argv[3]` bytes of the library's container number `argv[2]`.
const READER: &str = r#"
    #include <dlfcn.h>
    #include <stdio.h>
    #include <stdlib.h>
    int main(int argc, char **argv) {
        void *library = dlopen(argv[1], RTLD_NOW);
        if (!library) return fputs(dlerror(), stderr), 1;
        const void *(*container)(int) = dlsym(library, "container");
        return fwrite(container(atoi(argv[2])), atoi(argv[3]), 1, stdout) != 1;
    }"#;

/// Bytes that do not compress, and differ from `seed` to `seed`.
pub fn noise(size: usize, seed: u64) -> Vec<u8> {
    let mut bytes = vec![0; size];
    fastrand::Rng::with_seed(seed).fill(&mut bytes);
    bytes
}

/// An entry of a fat binary. `target` is such as `sm_90a`, `compute_100f`, `lto_80` or `future_80`.
pub fn entry(target: &str, code: &[u8]) -> Vec<u8> {
    let (kind, number) = target.split_once('_').unwrap();
    let kind: u16 = match kind {
        "compute" => 1,
        "sm" => 2,
        "lto" => 8,
        _ => 64,
    };
    let flags = u64::from(number.ends_with('a')) << 20 | u64::from(number.ends_with('f')) << 21;
    let capability: u32 = number.trim_end_matches(['a', 'f']).parse().unwrap();
    let mut entry = kind.to_le_bytes().to_vec();
    // The version, and the size of this header.
    entry.extend([1, 1, 64, 0, 0, 0]);
    entry.extend((code.len() as u64).to_le_bytes());
    entry.extend([0; 12]);
    entry.extend(capability.to_le_bytes());
    entry.extend([0; 8]);
    entry.extend(flags.to_le_bytes());
    entry.extend([0; 16]);
    entry.extend(code);
    entry
}

pub fn fatbin(entries: &[Vec<u8>]) -> Vec<u8> {
    let body = entries.concat();
    let mut fatbin = 0xBA55_ED50u32.to_le_bytes().to_vec();
    // The version, and the size of this header.
    fatbin.extend([1, 0, 16, 0]);
    fatbin.extend((body.len() as u64).to_le_bytes());
    fatbin.extend(body);
    fatbin
}

/// A target's code is the same in every container that has it.
fn code_for(target: &str) -> Vec<u8> {
    noise(
        20_000,
        target.bytes().fold(0, |seed, byte| {
            u64::wrapping_mul(seed, 31) + u64::from(byte)
        }),
    )
}

/// A fat binary with 20 kB for each of `targets`, which spaces separate.
pub fn fatbin_for(targets: &str) -> Vec<u8> {
    let entries = targets
        .split_whitespace()
        .map(|target| entry(target, &code_for(target)));
    fatbin(&entries.collect::<Vec<_>>())
}

/// An offload bundle with the host's empty entry, and 20 kB for each of `targets`.
pub fn bundle_for(targets: &str) -> Vec<u8> {
    let mut entries = vec![("host-x86_64-unknown-linux-gnu-".to_owned(), Vec::new())];
    for target in targets.split_whitespace() {
        entries.push((
            format!("hipv4-amdgcn-amd-amdhsa--{target}"),
            code_for(target),
        ));
    }
    let mut table = b"__CLANG_OFFLOAD_BUNDLE__".to_vec();
    table.extend((entries.len() as u64).to_le_bytes());
    let mut bundle = vec![0; 1];
    for (id, code) in entries {
        bundle.resize(bundle.len().next_multiple_of(4096), 0);
        for field in [bundle.len(), code.len(), id.len()] {
            table.extend((field as u64).to_le_bytes());
        }
        table.extend(id.as_bytes());
        bundle.extend(code);
    }
    bundle[..table.len()].copy_from_slice(&table);
    bundle
}

/// `method` is 0 for zlib and 1 for zstd.
pub fn compressed(bundle: &[u8], version: u8, method: u8) -> Vec<u8> {
    let data = if method == 0 {
        let mut encoder = flate2::write::ZlibEncoder::new(Vec::new(), flate2::Compression::best());
        encoder.write_all(bundle).unwrap();
        encoder.finish().unwrap()
    } else {
        zstd::bulk::compress(bundle, 3).unwrap()
    };
    let mut header = vec![b'C', b'C', b'O', b'B', version, 0, method, 0];
    match version {
        1 => header.extend((bundle.len() as u32).to_le_bytes()),
        2 => header.extend(
            [24 + data.len(), bundle.len()]
                .map(|size| (size as u32).to_le_bytes())
                .concat(),
        ),
        _ => header.extend(
            [32 + data.len(), bundle.len()]
                .map(|size| (size as u64).to_le_bytes())
                .concat(),
        ),
    }
    [&header, &compute_bytes_digest::<Md5>(bundle)[..8], &data].concat()
}

impl Sandbox {
    /// C that puts `containers` into `section` as `c0`, `c1`…, each with a wrapper that `container(N)` reads.
    pub fn gpu_code(&self, section: &str, containers: &[Vec<u8>]) -> String {
        let alignment = if section == ".hip_fatbin" { 4096 } else { 8 };
        let (mut code, mut wrappers) = (String::new(), String::new());
        for (number, container) in containers.iter().enumerate() {
            self.write(&format!("c{number}.bin"), container);
            writeln!(
                code,
                r#"asm(".pushsection {section},\"a\"\n.balign {alignment}\nc{number}: .incbin \"c{number}.bin\"\n.popsection");
                extern const char c{number}[] __attribute__((visibility("hidden")));"#
            )
            .unwrap();
            write!(wrappers, "{{0x466243b1, 1, c{number}}},").unwrap();
        }
        format!(
            r#"{code}
            __attribute__((section(".nvFatBinSegment")))
            static volatile struct {{ int magic, version; const void *data, *unused; }} wrappers[] = {{{wrappers}}};
            const void *container(int number) {{ return wrappers[number].data; }}"#
        )
    }

    /// Loads `library`, and checks what its wrappers lead to.
    #[track_caller]
    pub fn assert_containers(&self, library: &str, expected: &[Vec<u8>]) {
        if !self.path("reader").exists() {
            self.write("reader.c", READER);
            self.ok("cc reader.c -o reader -ldl");
        }
        for (number, container) in expected.iter().enumerate() {
            self.write("expected.bin", container);
            self.ok(&format!(
                "./reader ./{library} {number} {} | cmp - expected.bin",
                container.len()
            ));
        }
    }
}
