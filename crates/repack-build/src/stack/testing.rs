//! Testing a whole stack.

use super::{Member, Stack};
use crate::error::Result;
use crate::phases::test::{Projects, TestedTogether, Tester, linked_into};
use crate::pipeline::Builder;
use crate::task::Task;

impl Stack {
    pub fn test(
        &self,
        members: &[Member],
        builder: Builder,
        task: &Task,
    ) -> Result<TestedTogether> {
        let scratch = builder.services.scratch.folder("stack")?;
        let records = self
            .packages
            .iter()
            .map(|package| linked_into(scratch.path(), &package.record));
        let outputs = members.iter().flat_map(|member| &member.plan.outputs);
        let projects = Projects {
            tests: &Vec::from_iter(outputs.flat_map(|output| &output.test.project)),
            records: &records.collect::<Result<Vec<_>, _>>()?,
            platform: members[0].plan.target,
            scratch: scratch.path(),
            folder: scratch.path(),
        };
        Tester::new(
            builder.services,
            builder.environments,
            builder.load_command,
            builder.budget,
        )
        .test_together(projects, task)
    }
}
