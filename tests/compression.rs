//! The levels of `--compression`.

use crate::support::Sandbox;

/// Pieces that recur far apart, as in GPU code, of which a harder search finds more.
fn far_repeats(bytes: usize) -> String {
    let mut random = fastrand::Rng::with_seed(1);
    let pieces: Vec<_> = (0..40_000)
        .map(|_| format!("{:x} ", random.u128(..)))
        .collect();
    let mut text = String::new();
    while text.len() < bytes {
        text += random.choice(&pieces).unwrap();
    }
    text
}

#[test]
fn max_gives_the_same_files_in_a_smaller_package() {
    let sandbox = Sandbox::new();
    // Up to 4 MiB, `default` and `max` share their settings.
    sandbox.write("a/files/data", far_repeats(5 << 20));
    sandbox.vendor_recipe("a", "", "", "");
    let size_with = |level: &str| {
        let package = format!("{level}/linux-64/a-1.0-0.conda");
        sandbox.ok(&format!(
            "repack build a --compression {level} --output-dir {level}"
        ));
        sandbox.ok(&format!("repack verify {package}"));
        sandbox.ok(&format!(
            "diff -r --exclude info a/files {}",
            sandbox.unpack(&package)
        ));
        sandbox.size(&package)
    };
    let max = size_with("max");
    for level in ["fast", "default"] {
        let size = size_with(level);
        assert!(max < size, "max gave {max} bytes, and {level} {size}");
    }
}
