//! `repack import` chooses what pip does, on small random indexes.

use std::collections::BTreeSet;

use fastrand::Rng;

use crate::support::Sandbox;
use crate::support::tools::tool;

const PROJECTS: [&str; 5] = ["zqa", "zqb", "zqc", "zqd", "zqe"];
const VERSIONS: [&str; 6] = ["1.0", "1.5", "2.0rc1", "2.0", "2.0.1", "3.0a1"];
const SPECIFIERS: [&str; 10] = [
    "", "", "", "", ">=1.5", "<2", ">2", "~=1.0", "!=2.0", ">=2.0rc1",
];
const MARKERS: [&str; 8] = [
    "",
    "",
    "",
    "",
    "; extra == 'more'",
    "; sys_platform == 'win32'",
    "; python_version >= '3.9'",
    "; platform_machine == 'x86_64' and extra == 'more'",
];
const PYTHONS: [&str; 6] = [">=3", ">=3", ">=3.8", ">=3.8", ">=3.6,<3.7", ">=4"];

fn requirement(project: &str, random: &mut Rng) -> String {
    let extra = if random.u8(..3) == 0 { "[more]" } else { "" };
    format!("{project}{extra}{}", random.choice(SPECIFIERS).unwrap())
}

fn write_index(sandbox: &Sandbox, random: &mut Rng) {
    for project in PROJECTS {
        for version in random.choose_multiple(VERSIONS, 4) {
            let pythons = random.choice(PYTHONS).unwrap();
            let mut metadata = format!("Requires-Python: {pythons}\nProvides-Extra: more\n");
            for needed in random
                .choose_multiple(PROJECTS, 2)
                .into_iter()
                .filter(|needed| *needed != project)
            {
                let requirement = requirement(needed, random);
                metadata += &format!(
                    "Requires-Dist: {requirement}{}\n",
                    random.choice(MARKERS).unwrap()
                );
            }
            sandbox.plain_wheel(&format!("{project}-{version}"), &metadata);
        }
    }
}

#[test]
fn the_choice_is_pips() {
    let python = tool("pip").replace("bin/pip", "bin/python");
    let (mut solved, mut refused) = (0, 0);
    for seed in 0..12 {
        let mut random = Rng::with_seed(seed);
        let sandbox = Sandbox::for_wheels();
        write_index(&sandbox, &mut random);
        let wanted = PROJECTS[..2]
            .iter()
            .map(|project| requirement(project, &mut random));
        sandbox.write("wanted.txt", Vec::from_iter(wanted).join("\n"));

        let by_pip = sandbox.run(&format!(
            "{python} -m pip install -q --dry-run --ignore-installed -r wanted.txt --report -"
        ));
        let release = format!("$({python} -c 'import sys; print(\"3.%d\" % sys.version_info[1])')");
        let by_repack = sandbox.run(&format!(
            "repack import -r wanted.txt --python {release} --dry-run"
        ));
        assert_eq!(
            by_repack.code, by_pip.code,
            "seed {seed}: {}{}",
            by_repack.err, by_pip.err
        );
        if by_pip.code != Some(0) {
            refused += 1;
            continue;
        }
        let report = by_pip.json();
        let installed = report["install"]
            .as_array()
            .unwrap()
            .iter()
            .map(|entry| &entry["metadata"]);
        let pips = installed.map(|metadata| {
            ["name", "version"]
                .map(|key| metadata[key].as_str().unwrap())
                .to_vec()
        });
        let rows = by_repack.out.lines().skip(1);
        let ours = rows.map(|row| Vec::from_iter(row.split_whitespace().take(2)));
        assert_eq!(
            BTreeSet::from_iter(ours),
            BTreeSet::from_iter(pips),
            "seed {seed}"
        );
        solved += 1;
    }
    assert!(
        solved >= 5 && refused >= 1,
        "{solved} solved, {refused} refused"
    );
}
