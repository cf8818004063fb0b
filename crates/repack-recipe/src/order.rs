//! The order in which a recipe's outputs are built.

use std::collections::{BTreeMap, BTreeSet};

use crate::dependency::Dependency;
use crate::plan::{Output, Step};

/// Puts each output after the siblings that it requires, and fills in `siblings`.
///
/// Outputs may need each other at run time. A cycle through an environment or an exact pin cannot
/// be built; the error names an output on it. What one of `stages` installs, its heirs need too.
pub(crate) fn sort(outputs: Vec<Output>, stages: &[Step]) -> Result<Vec<Output>, String> {
    let mut search = Search::new(&outputs, stages);
    for index in 0..outputs.len() {
        search.visit(index);
    }
    let mut sorted = search.sorted;

    let mut positions = BTreeMap::new();
    for (position, output) in sorted.iter().enumerate() {
        positions.insert(output.step.name.clone(), position);
    }
    for (position, output) in sorted.iter_mut().enumerate() {
        let name = &output.step.name;
        if positions[name] != position {
            return Err(format!("two outputs are named `{name}`"));
        }
        for needed in prerequisites(output, &outputs, stages) {
            if positions
                .get(&needed)
                .is_some_and(|other| *other > position)
            {
                return Err(format!(
                    "the outputs `{name}` and `{needed}` each need the other to be built first"
                ));
            }
        }
        output.siblings = positions.clone();
    }
    Ok(sorted)
}

/// The packages without which `output` cannot be built: it installs them, or names their build string.
fn prerequisites(output: &Output, all: &[Output], stages: &[Step]) -> Vec<String> {
    let is_noarch = |name| {
        all.iter()
            .any(|other| other.step.name == name && other.is_noarch())
    };
    let stage = output.stage.and_then(|position| stages.get(position));
    let mut needed = Vec::new();
    for step in stage.into_iter().chain([&output.step]) {
        let tools = step.requirements.build.iter();
        // A cross build's tools must run here, which its own outputs do not.
        needed.extend(tools.filter(|tool| !step.is_cross || is_noarch(tool.name())));
        needed.extend(&step.requirements.host);
    }
    needed.extend(output.step.requirements.exact_siblings());
    needed
        .iter()
        .map(|dependency| dependency.name().to_owned())
        .collect()
}

/// The indexes of the outputs that `names` refer to.
fn among<'a>(outputs: &[Output], names: impl Iterator<Item = &'a str>) -> Vec<usize> {
    names
        .filter_map(|name| outputs.iter().position(|output| output.step.name == name))
        .collect()
}

#[derive(Clone, Copy, PartialEq)]
enum Mark {
    NotBegun,
    UnderWay,
    Done,
}

/// A depth-first search, which keeps the recipe's order where no requirement decides.
struct Search<'a> {
    outputs: &'a [Output],
    /// For each output, the siblings among its prerequisites.
    built_on: Vec<Vec<usize>>,
    visits: Vec<Mark>,
    sorted: Vec<Output>,
}

impl<'a> Search<'a> {
    fn new(outputs: &'a [Output], stages: &[Step]) -> Self {
        let mut built_on = Vec::new();
        for output in outputs {
            let names = prerequisites(output, outputs, stages);
            built_on.push(among(outputs, names.iter().map(String::as_str)));
        }
        Self {
            outputs,
            built_on,
            visits: vec![Mark::NotBegun; outputs.len()],
            sorted: Vec::new(),
        }
    }

    fn visit(&mut self, index: usize) {
        if self.visits[index] != Mark::NotBegun {
            return;
        }
        self.visits[index] = Mark::UnderWay;
        let outputs = self.outputs;
        let run = &outputs[index].step.requirements.run;
        let mut needed = self.built_on[index].clone();
        needed.extend(among(outputs, run.iter().map(Dependency::name)));
        for sibling in needed {
            // A plain run dependency gives way to a sibling that can only be built later.
            if !self.has_to_wait(sibling) {
                self.visit(sibling);
            }
        }
        self.visits[index] = Mark::Done;
        self.sorted.push(outputs[index].clone());
    }

    /// Whether the output is built, directly or through others, on one whose visit is under way.
    fn has_to_wait(&self, index: usize) -> bool {
        let mut seen = BTreeSet::new();
        let mut pending = self.built_on[index].clone();
        while let Some(next) = pending.pop() {
            if self.visits[next] == Mark::UnderWay {
                return true;
            }
            if seen.insert(next) {
                pending.extend(&self.built_on[next]);
            }
        }
        false
    }
}

#[cfg(test)]
mod tests {
    use rattler_conda_types::Subdir;

    use super::*;
    use crate::dependency::PinCall;

    /// Reads `NAME KIND:OTHER…`, where the kind is `build`, `host`, `run` or `exact`.
    fn output(description: &str) -> Output {
        let mut words = description.split(' ');
        let mut step = Step {
            name: words.next().unwrap().into(),
            ..Step::default()
        };
        let lists = &mut step.requirements;
        for word in words {
            match word.split_once(':').unwrap() {
                ("build", name) => lists.build.push(Dependency::parse(name)),
                ("host", name) => lists.host.push(Dependency::parse(name)),
                ("run", name) => lists.run.push(Dependency::parse(name)),
                (_, name) => lists.run.push(exact_pin(name)),
            }
        }
        Output::new(step, Subdir::Linux64)
    }

    fn exact_pin(name: &str) -> Dependency {
        let call = PinCall {
            name: name.into(),
            sibling: true,
            exact: true,
            min_pin: String::new(),
            max_pin: String::new(),
            lower_bound: None,
            upper_bound: None,
        };
        Dependency::Pin {
            call,
            suffix: String::new(),
        }
    }

    fn sorted(descriptions: &str) -> Result<Vec<Output>, String> {
        sort(descriptions.split(", ").map(output).collect(), &[])
    }

    #[test]
    fn outputs_follow_what_they_require() {
        for (written, expected) in [
            ("b, a, c", "b a c"),
            ("a host:zlib, b", "a b"),
            ("all run:dev, dev exact:lib, lib", "lib dev all"),
            ("a build:tool, tool", "tool a"),
            ("a host:a", "a"),
            ("a run:b, b run:a", "b a"),
            ("lib run:dev, dev host:lib", "lib dev"),
            ("dev exact:lib, lib run:dev", "lib dev"),
            ("a run:c, c exact:b, b exact:a", "a b c"),
            ("a run:b, b run:c, c exact:a", "b a c"),
        ] {
            let outputs = sorted(written).unwrap();
            let names = Vec::from_iter(outputs.iter().map(|output| output.step.name.as_str()));
            assert_eq!(names.join(" "), expected, "{written}");
            for (position, name) in names.iter().enumerate() {
                assert_eq!(outputs[0].siblings[*name], position, "{written}");
            }
        }
    }

    #[test]
    fn cycles_and_repeated_names_are_refused() {
        for (written, expected) in [
            ("a, a", "two outputs are named `a`"),
            ("a host:b, b host:a", "`a` and `b` each need"),
            ("a exact:b, b build:a", "`a` and `b` each need"),
            ("a host:b, b host:c, c exact:a", "`a` and `b` each need"),
        ] {
            let error = sorted(written).unwrap_err();
            assert!(error.contains(expected), "{written}: {error}");
        }
    }
}
