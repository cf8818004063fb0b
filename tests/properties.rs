//! Seeded property tests of the parsers.

use fastrand::Rng;

use crate::parsers;
use crate::support::{Sandbox, fixtures, project};

/// Feeds `parse` damaged copies of `sample`, which it accepts. It must refuse some and survive all.
fn survives_damage(sample: &[u8], rounds: u64, parse: impl Fn(&[u8]) -> bool) {
    assert!(parse(sample));
    let accepts = |seed: &u64| {
        let (mut random, mut bytes) = (Rng::with_seed(*seed), sample.to_vec());
        for _ in 0..random.usize(1..12) {
            let (at, other) = (random.usize(..bytes.len()), random.usize(..bytes.len()));
            match random.u8(..20) {
                0 => bytes.truncate(at + 1),
                1..5 => bytes.swap(at, other),
                5..9 => bytes
                    .iter_mut()
                    .skip(at)
                    .take(8)
                    .for_each(|byte| *byte = 0xff),
                _ => bytes[at] = random.u8(..128),
            }
        }
        std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| parse(&bytes)))
            .unwrap_or_else(|_| panic!("seed {seed}"))
    };
    assert!(((0..rounds).filter(accepts).count() as u64) < rounds);
}

#[test]
fn damaged_inputs_never_cause_a_panic() {
    let sandbox = Sandbox::new();
    survives_damage(
        &std::fs::read(project("recipes/rccl/meta.yaml")).unwrap(),
        1500,
        |bytes| parsers::recipe(bytes).is_some(),
    );
    survives_damage(
        crate::scaffold::manifest("1.0", 1, &["linux-x86_64", "linux-sbsa"])
            .to_string()
            .as_bytes(),
        2000,
        parsers::manifest,
    );
    survives_damage(
        &fixtures::package("a", "1", "x", serde_json::json!({})),
        2000,
        parsers::package,
    );
    survives_damage(&fixtures::dll(0x8664, "a.dll"), 2000, parsers::binary);
    for code in [
        fixtures::cuda_code(&[50, 70, 90]),
        fixtures::hip_code(&["gfx900", "gfx90a"]),
    ] {
        sandbox.library(
            "built/liba.so",
            &code,
            "-s -Wl,-z,noseparate-code,-z,norelro,-rpath,/x",
        );
        survives_damage(
            &std::fs::read(sandbox.path("built/liba.so")).unwrap(),
            4000,
            parsers::binary,
        );
    }
}

/// A random selector, with what Python makes of it on linux-64.
fn selector(random: &mut Rng, depth: u32) -> (String, bool) {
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
        return random
            .choice(atoms)
            .map(|(text, value)| (text.to_owned(), value))
            .unwrap();
    }
    let [(a, first), (b, second), (c, third)] = [(); 3].map(|()| selector(random, depth - 1));
    match random.u8(..4) {
        0 => (format!("({a} or {b} and {c})"), first || second && third),
        1 => (format!("(not {a} and {b})"), !first && second),
        2 => (
            format!("({a} if {b} else {c})"),
            if second { first } else { third },
        ),
        _ => (a, first),
    }
}

#[test]
fn random_selectors_mean_what_python_means_however_the_file_is_saved() {
    for seed in 0..400 {
        let mut random = Rng::with_seed(seed);
        let ((text, holds), line_end) = (
            selector(&mut random, 3),
            random.choice(["\n", "\r\n", "  \n"]).unwrap(),
        );
        let recipe = format!(
            "package: {{name: a, version: 1}}\nbuild:\n  number: 0\n  number: 1  # [{text}]\n"
        )
        .replace('\n', line_end);
        assert_eq!(
            parsers::recipe(recipe.as_bytes()),
            Some(holds.into()),
            "{text}"
        );
    }
}
