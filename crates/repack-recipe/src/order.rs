//! The order in which a recipe's outputs are built.

use std::collections::BTreeMap;

use crate::plan::{Output, Step};

/// Puts each output after the siblings that it requires, and fills in `siblings`.
///
/// Outputs may need each other at run time. A cycle through an environment or an exact pin cannot
/// be built; the error names an output on it. What one of `stages` installs, its heirs need too.
pub(crate) fn sort(outputs: Vec<Output>, stages: &[Step]) -> Result<Vec<Output>, String> {
    let mut search = Search {
        outputs: &outputs,
        stages,
        visited: vec![false; outputs.len()],
        sorted: Vec::new(),
    };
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

/// A depth-first search, which keeps the recipe's order where no requirement decides.
struct Search<'a> {
    outputs: &'a [Output],
    stages: &'a [Step],
    visited: Vec<bool>,
    sorted: Vec<Output>,
}

impl Search<'_> {
    fn visit(&mut self, index: usize) {
        if self.visited[index] {
            return;
        }
        self.visited[index] = true;
        let outputs = self.outputs;
        let step = &outputs[index].step;
        let mut names = prerequisites(&outputs[index], outputs, self.stages);
        names.extend(
            step.requirements
                .run
                .iter()
                .map(|needed| needed.name().to_owned()),
        );
        for name in names {
            let Some(sibling) = outputs.iter().position(|output| output.step.name == name) else {
                continue;
            };
            // Where the sibling is built on this output, a plain run dependency on it must give way.
            if !prerequisites(&outputs[sibling], outputs, self.stages).contains(&step.name) {
                self.visit(sibling);
            }
        }
        self.sorted.push(outputs[index].clone());
    }
}

#[cfg(test)]
mod tests {
    use rattler_conda_types::Subdir;

    use super::*;
    use crate::dependency::Dependency;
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
            ("a host:b, b host:c, c exact:a", "`c` and `a` each need"),
        ] {
            let error = sorted(written).unwrap_err();
            assert!(error.contains(expected), "{written}: {error}");
        }
    }
}
