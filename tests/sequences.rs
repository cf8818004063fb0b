//! Seeded sequences of every command that changes a channel.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use serde_json::{Value, json};

use crate::support::Sandbox;
use crate::support::fixtures::package_with;

const NAMES: [&str; 4] = ["a", "b", "c", "d"];
const VERSIONS: [u64; 3] = [1, 2, 3];
const CHANNELS: [&str; 2] = ["dev", "prod"];

/// Two packages for each file name, in the folders `x` and `y`.
fn write_packages(sandbox: &Sandbox, random: &mut Rng) {
    for folder in ["x", "y"] {
        for (position, name) in NAMES.iter().enumerate() {
            for version in VERSIONS {
                let mut fields = json!({"depends": [], "constrains": []});
                for other in &NAMES[..position] {
                    let operator = random.choice([">=", "<=", "=="]).unwrap();
                    let spec = format!("{other} {operator}{}", random.choice(VERSIONS).unwrap());
                    if let Some(list) = ["depends", "depends", "constrains"].get(random.usize(..6))
                    {
                        fields[list].as_array_mut().unwrap().push(spec.into());
                    }
                }
                let about = ("info/about.json", json!({}));
                let bytes = package_with(name, &version.to_string(), folder, fields, about);
                sandbox.write(&format!("{folder}/{name}-{version}-0.conda"), bytes);
            }
        }
    }
}

fn listed(sandbox: &Sandbox, channel: &str) -> BTreeMap<String, Value> {
    let repodata = sandbox.json(&format!("{channel}/linux-64/repodata.json"));
    serde_json::from_value(repodata["packages.conda"].clone()).unwrap()
}

/// Every set of file names that makes an environment, found by trying them all.
fn environments(listed: &BTreeMap<String, Value>) -> Vec<BTreeSet<String>> {
    let mut choices = vec![BTreeMap::new()];
    for name in NAMES {
        for choice in choices.clone() {
            let present = VERSIONS
                .into_iter()
                .filter(|version| listed.contains_key(&format!("{name}-{version}-0.conda")));
            choices.extend(present.map(|version| {
                choice
                    .clone()
                    .into_iter()
                    .chain([(name, version)])
                    .collect()
            }));
        }
    }
    let file = |(name, version): (&&str, &u64)| format!("{name}-{version}-0.conda");
    let holds = |choice: &BTreeMap<&str, u64>, list: &str, spec: &Value| {
        let spec = spec.as_str().unwrap();
        let bound: u64 = spec[4..].parse().unwrap();
        choice
            .get(&spec[..1])
            .map_or(list == "constrains", |version| match &spec[2..4] {
                ">=" => *version >= bound,
                "<=" => *version <= bound,
                _ => *version == bound,
            })
    };
    choices.retain(|choice| {
        choice.iter().all(|package| {
            let record = &listed[&file(package)];
            ["depends", "constrains"].into_iter().all(|list| {
                let mut specs = record[list].as_array().into_iter().flatten();
                specs.all(|spec| holds(choice, list, spec))
            })
        })
    });
    choices
        .iter()
        .map(|choice| choice.iter().map(file).collect())
        .collect()
}

/// Whichever of the newest versions could be installed together still can, and so can each package that stays.
fn assert_prune_broke_nothing(before: &BTreeMap<String, Value>, after: &BTreeMap<String, Value>) {
    let newest = BTreeSet::from_iter(
        NAMES
            .iter()
            .filter_map(|name| before.keys().rfind(|file| file.starts_with(name)).cloned()),
    );
    let remaining = environments(after);
    for environment in environments(before) {
        let alone = environment.iter().filter(|file| after.contains_key(*file));
        for wanted in alone
            .map(|file| BTreeSet::from([file.clone()]))
            .chain([&environment & &newest])
        {
            assert!(
                remaining.iter().any(|other| wanted.is_subset(other)),
                "{wanted:?} of {before:#?}"
            );
        }
    }
}

/// `FILE#SHA256` of the packages in the channel.
fn stored(sandbox: &Sandbox, channel: &str) -> BTreeSet<String> {
    let files = std::fs::read_dir(sandbox.path(&format!("{channel}/linux-64"))).unwrap();
    let names = files.map(|entry| entry.unwrap().file_name().into_string().unwrap());
    let packages = names.filter(|name| name.ends_with(".conda"));
    packages
        .map(|file| {
            format!(
                "{file}#{}",
                sandbox.sha256(&format!("{channel}/linux-64/{file}"))
            )
        })
        .collect()
}

#[test]
fn no_sequence_loses_bytes_and_no_prune_breaks_what_it_keeps() {
    let mut successes = BTreeMap::<String, usize>::new();
    let mut pruned = 0;
    for seed in 0..6 {
        let mut random = Rng::with_seed(seed);
        let sandbox = Sandbox::new();
        write_packages(&sandbox, &mut random);
        sandbox.ok("repack publish x/* --to dev; repack publish y/[ab]* --to prod");
        let mut ever = BTreeMap::from(CHANNELS.map(|channel| (channel, stored(&sandbox, channel))));
        for _ in 0..40 {
            let [channel, other] = random.choice([CHANNELS, ["prod", "dev"]]).unwrap();
            let name = random.choice(NAMES).unwrap();
            let file = format!("{name}-{}-0.conda", random.choice(VERSIONS).unwrap());
            let force = random.choice(["", "--force"]).unwrap();
            let command = match random.u8(..9) {
                0 | 1 => format!(
                    "publish {}/{name}-* --to {channel} {force}",
                    random.choice(["x", "y"]).unwrap()
                ),
                2 => format!("promote {name} --from {other} --to {channel} {force}"),
                3 => format!("yank {file} --from {channel}"),
                4 => format!("unyank {file} --from {channel}"),
                5 => format!("remove {file} --from {channel}"),
                6 => format!("prune {channel} --keep {}", random.u8(1..=2)),
                _ => format!("restore {file} --in {channel} {force}"),
            };
            let before = listed(&sandbox, channel);
            let ran = sandbox.run(&format!("repack {command}"));
            assert!(matches!(ran.code, Some(0 | 1)), "{command}: {}", ran.err);
            let verb = command.split(' ').next().unwrap();
            *successes.entry(verb.to_owned()).or_default() += usize::from(ran.code == Some(0));
            if verb == "prune" {
                let after = listed(&sandbox, channel);
                assert_prune_broke_nothing(&before, &after);
                pruned += before.len() - after.len();
            }
            ever.get_mut(channel)
                .unwrap()
                .extend(stored(&sandbox, channel));
        }
        for (channel, packages) in ever {
            sandbox.ok(&format!("repack verify {channel}"));
            for package in packages {
                sandbox.ok(&format!("repack restore {package} --in {channel} --force"));
                assert!(
                    stored(&sandbox, channel).contains(&package),
                    "seed {seed}: {package}"
                );
            }
        }
    }
    assert!(
        successes.values().all(|count| *count > 5) && pruned > 20,
        "{successes:?}, {pruned}"
    );
}
