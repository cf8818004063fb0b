//! Starting jobs as soon as they can run, and publishing them in order.
//!
//! Because of that order, the channel and the report do not depend on which job is faster.

use std::collections::{BTreeMap, BTreeSet};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use repack_audit::Finding;
use repack_env::parse_specs;
use repack_recipe::Plan;

use super::order::Node;
use crate::error::{Failure, Result};
use crate::job::{Finished, Job};
use crate::parallel::joined;
use crate::phases::publish::{BuiltPackage, Publisher};
use crate::phases::test::TestedTogether;
use crate::pipeline::Builder;
use crate::services::this_platform;
use crate::task::{PhaseTime, Reporter, Task};

/// A job whose packages are in the channel.
#[derive(Debug)]
pub struct Built {
    /// In the order of the plans, and then in build order.
    pub packages: Vec<BuiltPackage>,
    /// `None` unless Python projects were tested.
    pub together: Option<TestedTogether>,
    /// The chosen value of each key that lists alternatives.
    pub alternative: BTreeMap<String, String>,
    /// Those of the audit and of each package's own test. None of them is an error.
    pub findings: Vec<Finding>,
    pub elapsed: Duration,
    pub phases: Vec<PhaseTime>,
}

#[derive(Debug)]
pub enum Outcome {
    Built(Built),
    Failed(Failure),
    /// Not tried, because the recipe of this name failed.
    NeedsFailed(String),
}

/// Told of each job.
pub trait Observer {
    /// `number` counts from 1 to `count`, in the order in which the jobs will be concluded.
    fn start(&mut self, job: &Job, number: usize, count: usize) -> Arc<dyn Reporter>;
    fn conclude(&mut self, job: &Job, outcome: Outcome);
}

struct Entry {
    job: Job,
    node: Node,
    /// How many of the jobs before it must be concluded before it starts.
    waits_for: usize,
}

enum State {
    Waiting,
    Running(Started),
    Ended(Started, Result<Box<Finished>, Failure>),
    Concluded { has_failed: bool },
}

struct Started {
    task: Task,
    at: Instant,
}

/// Each job must come after those that it needs. Without `keep_going`, nothing after the first job that fails is published.
pub fn build_all(jobs: Vec<Job>, builder: Builder, observer: &mut dyn Observer, task: &Task) {
    let mut entries: Vec<Entry> = Vec::new();
    for job in jobs {
        let node = Node::of(&job.plans);
        let waits_for = waits_for(&node, job.first_plan(), &entries, builder, task);
        entries.push(Entry {
            job,
            node,
            waits_for,
        });
    }
    let options = builder.options;
    let mut scheduler = Scheduler {
        builder,
        entries: &entries,
        states: entries.iter().map(|_| State::Waiting).collect(),
        concluded: 0,
        publisher: Publisher {
            channel: &options.output,
            user: &options.user,
            signing_key: options.signing_key.as_deref(),
            force: options.force,
            skip_existing: options.skip_existing,
            done: BTreeSet::new(),
        },
        observer,
    };
    scheduler.run(task);
}

/// A solve can reach an earlier job's package through other packages, and must then find it in the channel.
fn waits_for(node: &Node, plan: &Plan, earlier: &[Entry], builder: Builder, task: &Task) -> usize {
    let is_other_recipe = |entry: &Entry| entry.node.recipe != node.recipe;
    let after = |position: Option<usize>| position.map_or(0, |position| position + 1);
    let last_other = earlier.iter().rposition(is_other_recipe);
    if builder.budget.threads() == 1
        || last_other.is_none_or(|last| node.needs(&earlier[last].node))
    {
        return after(last_other);
    }
    // What the earlier jobs need is not in any channel's records yet, but they wait for it themselves.
    let reachable = async {
        let mut requires = node.requires.clone();
        for platform in BTreeSet::from([plan.target, this_platform()]) {
            let names = builder
                .environments
                .solver
                .reachable_names(parse_specs(&node.requires)?, platform)
                .await?;
            requires.extend(names.iter().map(|name| name.as_normalized().to_owned()));
        }
        Ok::<_, repack_env::Error>(Node {
            requires,
            ..node.clone()
        })
    };
    match task.wait(reachable) {
        Ok(node) => after(earlier.iter().rposition(|entry| node.needs(&entry.node))),
        // The job's own solve will explain the failure, if it matters.
        Err(_) => after(last_other),
    }
}

struct Scheduler<'a> {
    builder: Builder<'a>,
    entries: &'a [Entry],
    /// One for each entry.
    states: Vec<State>,
    /// How many jobs are concluded; they are the first ones.
    concluded: usize,
    publisher: Publisher<'a>,
    observer: &'a mut dyn Observer,
}

impl Scheduler<'_> {
    fn run(&mut self, task: &Task) {
        let (sender, ended) = mpsc::channel();
        std::thread::scope(|scope| {
            while self.conclude_in_order() {
                // All claim their shares before any starts, so that the first does not take every thread.
                let mut starting = Vec::new();
                while let Some(position) = self.next_to_start() {
                    starting.push((
                        position,
                        self.record_start(position, task),
                        self.builder.budget.claim(),
                    ));
                }
                for (position, job_task, claim) in starting {
                    let job = &self.entries[position].job;
                    let builder = self.builder;
                    let sender = sender.clone();
                    scope.spawn(move || {
                        // A panic is passed on too, or the scheduler would wait for ever.
                        let outcome =
                            catch_unwind(AssertUnwindSafe(|| job.run(builder, &job_task)));
                        drop(claim);
                        sender.send((position, outcome)).is_ok()
                    });
                }
                let Ok((position, outcome)) = ended.recv() else {
                    break;
                };
                self.record_end(position, joined(outcome));
            }
            self.cancel_from(self.concluded);
        });
    }

    fn running(&self) -> usize {
        self.states
            .iter()
            .filter(|state| matches!(state, State::Running(_)))
            .count()
    }

    fn next_to_start(&self) -> Option<usize> {
        if self.running() >= self.builder.budget.threads() {
            return None;
        }
        for (position, state) in self.states.iter().enumerate() {
            match state {
                State::Ended(_, Err(_)) if !self.builder.options.keep_going => return None,
                State::Waiting
                    if self.entries[position].waits_for <= self.concluded
                        && self.failed_need(position).is_none() =>
                {
                    return Some(position);
                }
                _ => {}
            }
        }
        None
    }

    /// Gives the job a task of its own.
    fn record_start(&mut self, position: usize, task: &Task) -> Task {
        let job = &self.entries[position].job;
        let reporter = self.observer.start(job, position + 1, self.entries.len());
        let job_task = task.job(reporter);
        self.states[position] = State::Running(Started {
            task: job_task.clone(),
            at: Instant::now(),
        });
        job_task
    }

    fn record_end(&mut self, position: usize, outcome: Result<Finished, Failure>) {
        if outcome.is_err() && !self.builder.options.keep_going {
            self.cancel_from(position + 1);
        }
        if let State::Running(started) =
            std::mem::replace(&mut self.states[position], State::Waiting)
        {
            self.states[position] = State::Ended(started, outcome.map(Box::new));
        }
    }

    fn cancel_from(&self, position: usize) {
        for state in &self.states[position..] {
            if let State::Running(started) = state {
                started.task.cancel();
            }
        }
    }

    /// A recipe that the job needs, and of which every needed variant has failed.
    fn failed_need(&self, position: usize) -> Option<&Plan> {
        let node = &self.entries[position].node;
        let needed: Vec<_> = self
            .entries
            .iter()
            .zip(&self.states)
            .filter(|(entry, _)| node.needs(&entry.node))
            .collect();
        let has_failed = |candidate: &Entry| {
            let mut variants = needed
                .iter()
                .filter(|(entry, _)| entry.node.recipe == candidate.node.recipe);
            variants.all(|(_, state)| matches!(state, State::Concluded { has_failed: true }))
        };
        let (failed, _) = needed.iter().find(|(entry, _)| has_failed(entry))?;
        Some(failed.job.first_plan())
    }

    /// Concludes the jobs that are next and have ended. Says whether there is more to do.
    fn conclude_in_order(&mut self) -> bool {
        while self.concluded < self.entries.len() {
            let position = self.concluded;
            let failed_need = self.failed_need(position).map(|plan| plan.name.clone());
            let outcome = match (
                std::mem::replace(&mut self.states[position], State::Waiting),
                failed_need,
            ) {
                (State::Ended(started, finished), _) => {
                    match finished.and_then(|finished| self.publish(*finished, &started)) {
                        Ok(built) => Outcome::Built(built),
                        Err(failure) => Outcome::Failed(failure),
                    }
                }
                (State::Waiting, Some(name)) => Outcome::NeedsFailed(name),
                (unfinished, _) => {
                    self.states[position] = unfinished;
                    return true;
                }
            };
            let has_failed = !matches!(outcome, Outcome::Built(_));
            self.states[position] = State::Concluded { has_failed };
            self.concluded += 1;
            self.observer.conclude(&self.entries[position].job, outcome);
            if has_failed && !self.builder.options.keep_going {
                break;
            }
        }
        false
    }

    fn publish(&mut self, finished: Finished, started: &Started) -> Result<Built, Failure> {
        let packages = self
            .publisher
            .publish(finished.tested.outputs, &started.task)?;
        let mut findings = finished.findings;
        let reports = packages.iter().flat_map(|package| &package.tested);
        findings.extend(reports.flat_map(|tested| tested.findings.clone()));
        findings.sort();
        findings.dedup();
        Ok(Built {
            packages,
            together: finished.tested.together,
            alternative: finished.alternative,
            findings,
            elapsed: started.at.elapsed(),
            phases: started.task.times(),
        })
    }
}
