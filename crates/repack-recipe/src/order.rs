//! The order in which a recipe's outputs are built.

use crate::plan::Output;

#[derive(Clone, Copy, PartialEq)]
enum State {
    Waiting,
    Visiting,
    Placed,
}

/// Puts each output after the siblings that it requires, and fills in `siblings`.
///
/// Outputs may need each other at run time. A cycle through an environment or an exact pin cannot
/// be built; the error names an output on it.
pub(crate) fn sort(outputs: Vec<Output>) -> Result<Vec<Output>, String> {
    let mut order = Vec::new();
    let mut states = vec![State::Waiting; outputs.len()];
    (0..outputs.len()).for_each(|index| visit(index, &outputs, &mut states, &mut order));
    let mut sorted: Vec<Output> = order
        .into_iter()
        .map(|index| outputs[index].clone())
        .collect();
    let siblings: std::collections::BTreeMap<_, _> = sorted
        .iter()
        .enumerate()
        .map(|(index, output)| (output.step.name.clone(), index))
        .collect();
    for (index, output) in sorted.iter_mut().enumerate() {
        if siblings[&output.step.name] != index {
            return Err(format!("two outputs are named `{}`", output.step.name));
        }
        let requirements = &output.step.requirements;
        let exact = requirements
            .run
            .iter()
            .filter(|dependency| dependency.is_exact_sibling());
        let mut needed_first = requirements
            .build
            .iter()
            .chain(&requirements.host)
            .chain(exact);
        if let Some(later) = needed_first.find(|dependency| {
            siblings
                .get(dependency.name())
                .is_some_and(|at| *at > index)
        }) {
            return Err(format!(
                "the outputs `{}` and `{}` each need the other to be built first",
                output.step.name,
                later.name()
            ));
        }
        output.siblings = siblings.clone();
    }
    Ok(sorted)
}

fn visit(index: usize, outputs: &[Output], states: &mut [State], order: &mut Vec<usize>) {
    if states[index] != State::Waiting {
        return;
    }
    states[index] = State::Visiting;
    let step = &outputs[index].step;
    for name in step.required_names() {
        let Some(needed) = outputs.iter().position(|output| output.step.name == name) else {
            continue;
        };
        // Where the sibling is built on this output, a plain run dependency on it must give way.
        let theirs = &outputs[needed].step.requirements;
        let exact = theirs
            .run
            .iter()
            .filter(|dependency| dependency.is_exact_sibling());
        if !theirs
            .build
            .iter()
            .chain(&theirs.host)
            .chain(exact)
            .any(|dependency| dependency.name() == step.name)
        {
            visit(needed, outputs, states, order);
        }
    }
    states[index] = State::Placed;
    order.push(index);
}
