//! Seeded property tests of the parsers.

use fastrand::Rng;

use crate::parsers;
use crate::support::{Sandbox, fixtures, project};

/// A copy of `sample` with a few faults, which `seed` decides.
fn damaged(sample: &[u8], seed: u64) -> Vec<u8> {
    let mut random = Rng::with_seed(seed);
    let mut bytes = sample.to_vec();
    for _ in 0..random.usize(1..12) {
        let at = random.usize(..bytes.len());
        let other = random.usize(..bytes.len());
        match random.u8(..20) {
            0 => bytes.truncate(at + 1),
            1..5 => bytes.swap(at, other),
            // The largest value that a size or an offset can have.
            5..9 => {
                let end = bytes.len().min(at + 8);
                bytes[at..end].fill(0xff);
            }
            _ => bytes[at] = random.u8(..128),
        }
    }
    bytes
}

/// Feeds `parse` damaged copies of `sample`, which it accepts. It must refuse some and survive all.
pub fn survives_damage(sample: &[u8], rounds: u64, parse: fn(&[u8]) -> bool) {
    assert!(parse(sample));
    let mut refused = 0;
    for seed in 0..rounds {
        let bytes = damaged(sample, seed);
        match std::panic::catch_unwind(|| parse(&bytes)) {
            Ok(true) => {}
            Ok(false) => refused += 1,
            Err(_) => panic!("seed {seed}"),
        }
    }
    assert!(refused > 0);
}

#[test]
fn a_damaged_recipe_never_causes_a_panic() {
    let recipe = std::fs::read(project("recipes/rccl/meta.yaml")).unwrap();
    survives_damage(&recipe, 1500, |bytes| parsers::recipe(bytes).is_some());
}

#[test]
fn a_damaged_manifest_never_causes_a_panic() {
    let manifest = crate::scaffold::manifest("1.0", 1, &["linux-x86_64", "linux-sbsa"]);
    survives_damage(manifest.to_string().as_bytes(), 2000, parsers::manifest);
}

#[test]
fn a_damaged_package_never_causes_a_panic() {
    let package = fixtures::package("a", "1", "x", serde_json::json!({}));
    survives_damage(&package, 2000, parsers::package);
}

#[test]
fn a_damaged_binary_never_causes_a_panic() {
    survives_damage(&fixtures::dll(0x8664, "a.dll"), 2000, parsers::binary);
    let sandbox = Sandbox::new();
    for code in [
        fixtures::cuda_code(&[50, 70, 90]),
        fixtures::hip_code(&["gfx900", "gfx90a"]),
    ] {
        // These flags leave little padding, so that most damage hits a table.
        let flags = "-s -Wl,-z,noseparate-code,-z,norelro,-rpath,/x";
        sandbox.library("built/liba.so", &code, flags);
        let library = sandbox.bytes("built/liba.so");
        survives_damage(&library, 4000, parsers::binary);
    }
}

struct Selector {
    text: String,
    /// What Python makes of it on linux-64.
    holds: bool,
}

fn random_selector(random: &mut Rng, depth: u32) -> Selector {
    let atoms = [
        ("linux", true),
        ("win", false),
        ("x86_64", true),
        ("'12.0'.startswith('12')", true),
        ("1 + 1 > 2", false),
        ("'a' in ('b', 'c')", false),
        ("''", false),
        ("None is not None", false),
    ];
    if depth == 0 {
        let (text, holds) = random.choice(atoms).unwrap();
        return Selector {
            text: text.to_owned(),
            holds,
        };
    }
    let a = random_selector(random, depth - 1);
    let b = random_selector(random, depth - 1);
    let c = random_selector(random, depth - 1);
    match random.u8(..4) {
        0 => Selector {
            text: format!("({} or {} and {})", a.text, b.text, c.text),
            holds: a.holds || b.holds && c.holds,
        },
        1 => Selector {
            text: format!("(not {} and {})", a.text, b.text),
            holds: !a.holds && b.holds,
        },
        2 => Selector {
            text: format!("({} if {} else {})", a.text, b.text, c.text),
            holds: if b.holds { a.holds } else { c.holds },
        },
        _ => a,
    }
}

#[test]
fn random_selectors_mean_what_python_means_however_the_file_is_saved() {
    for seed in 0..400 {
        let mut random = Rng::with_seed(seed);
        let Selector { text, holds } = random_selector(&mut random, 3);
        let line_end = random.choice(["\n", "\r\n", "  \n"]).unwrap();
        let recipe = format!(
            "package: {{name: a, version: 1}}\nbuild:\n  number: 0\n  number: 1  # [{text}]\n"
        );
        let build_number = parsers::recipe(recipe.replace('\n', line_end).as_bytes());
        assert_eq!(build_number, Some(holds.into()), "{text}");
    }
}
