//! The versions that a record names, evaluated as OSV's schema says and in PEP 440's order.

use pep440_rs::Version;
use serde::Deserialize;

#[derive(Deserialize)]
pub(crate) struct Range {
    #[serde(rename = "type")]
    kind: String,
    events: Vec<StoredEvent>,
}

/// It has one of these.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct StoredEvent {
    introduced: Option<String>,
    fixed: Option<String>,
    last_affected: Option<String>,
    limit: Option<String>,
}

#[derive(Clone, Copy, PartialEq)]
enum Event {
    Introduced,
    Fixed,
    LastAffected,
}

struct Timeline {
    /// The oldest first. `None` comes before every version.
    events: Vec<(Option<Version>, Event)>,
    limit: Option<Version>,
}

pub(crate) struct Affected {
    timelines: Vec<Timeline>,
    /// Only those outside the timelines, since a record may list hundreds.
    versions: Vec<Version>,
}

/// As in PEP 440's specifiers, `1.0+cu117` is `1.0` unless the `bound` has a local part too.
fn as_compared_with(version: &Version, bound: &Version) -> Version {
    match bound.is_local() {
        true => version.clone(),
        false => version.clone().without_local(),
    }
}

impl Timeline {
    /// Also says whether every bound is a version. Without its other bounds, it covers more.
    fn new(range: &Range) -> (Self, bool) {
        let mut events = Vec::new();
        let mut is_exact = true;
        for stored in &range.events {
            let bounds = [
                (&stored.introduced, Event::Introduced),
                (&stored.fixed, Event::Fixed),
                (&stored.last_affected, Event::LastAffected),
            ];
            for (text, event) in bounds
                .into_iter()
                .filter_map(|(text, event)| Some((text.as_deref()?, event)))
            {
                let version = text.parse::<Version>().ok();
                is_exact &= version.is_some();
                match event {
                    Event::Introduced => events.push((version.filter(|_| text != "0"), event)),
                    _ => events.extend(version.map(|version| (Some(version), event))),
                }
            }
        }
        if !events.iter().any(|(_, event)| *event == Event::Introduced) {
            events.push((None, Event::Introduced));
        }
        events.sort_by(|(a, _), (b, _)| a.cmp(b));
        let limits = range
            .events
            .iter()
            .filter_map(|stored| stored.limit.as_ref());
        let limits: Option<Vec<Version>> = limits.map(|limit| limit.parse().ok()).collect();
        let limit = limits.and_then(|limits| limits.into_iter().max());
        (Self { events, limit }, is_exact)
    }

    fn contains(&self, version: &Version) -> bool {
        let mut is_affected = false;
        for (bound, event) in &self.events {
            let is_past = bound.as_ref().is_none_or(|bound| match event {
                Event::LastAffected => as_compared_with(version, bound) > *bound,
                _ => version >= bound,
            });
            if is_past {
                is_affected = *event == Event::Introduced;
            }
        }
        is_affected && self.limit.as_ref().is_none_or(|limit| version < limit)
    }
}

impl Affected {
    pub fn new(ranges: Vec<Range>, listed: &[String]) -> Self {
        let of_versions = ranges.iter().filter(|range| range.kind != "GIT");
        // Some bounds are older than PEP 440. The list is then the better witness.
        let usable = of_versions
            .map(Timeline::new)
            .filter(|(_, is_exact)| *is_exact || listed.is_empty());
        let mut affected = Self {
            timelines: usable.map(|(timeline, _)| timeline).collect(),
            versions: Vec::new(),
        };
        let listed = listed.iter().filter_map(|text| text.parse().ok());
        affected.versions = listed
            .filter(|version| !affected.contains(version))
            .collect();
        affected
    }

    pub fn contains(&self, version: &Version) -> bool {
        self.timelines
            .iter()
            .any(|timeline| timeline.contains(version))
            || self
                .versions
                .iter()
                .any(|listed| as_compared_with(version, listed) == *listed)
    }

    pub fn is_empty(&self) -> bool {
        self.timelines.is_empty() && self.versions.is_empty()
    }

    pub fn fixes(&self) -> impl Iterator<Item = &Version> {
        let events = self.timelines.iter().flat_map(|timeline| &timeline.events);
        events
            .filter(|(_, event)| *event == Event::Fixed)
            .flat_map(|(version, _)| version)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn versions_are_compared_as_python_does() {
        for (events, listed, inside, outside) in [
            (
                "[introduced: '0', fixed: 1.13.1]",
                "",
                "0a1 1.9 1.13 1.13.0+cu117 1.13.1rc1 1.13.0.post2",
                "1.13.1 1.13.1+cpu 1.100 1!0.1",
            ),
            (
                "[introduced: 1.10, last_affected: 2.0]",
                "",
                "1.10 2.0.0 2.0+cu118",
                "1.2 1.10.dev1 2.0.post1",
            ),
            (
                "[fixed: 3.1, introduced: 3, introduced: 1, fixed: 2]",
                "",
                "1 3.0.5",
                "2 2.5 3.1",
            ),
            (
                "[introduced: 1, fixed: 2, introduced: 2, fixed: 3]",
                "",
                "2",
                "3",
            ),
            ("[fixed: 2]", "", "1", "2"),
            ("[introduced: 1, limit: 2]", "", "1.5", "2"),
            ("[introduced: 1, limit: '*']", "", "9", "0.9"),
            (
                "[introduced: 2]",
                "1.0 1.5+ours",
                "1.0.0 1.0+cu117 1.5+ours 99",
                "1.1 1.5",
            ),
            ("[introduced: '0', fixed: 0.2.0-n653]", "0.1", "0.1", "0.3"),
            ("[introduced: '0', fixed: 0.2.0-n653]", "", "0.1 0.3", ""),
        ] {
            let ranges = format!(
                "[{{type: GIT, events: [introduced: '0']}}, {{type: ECOSYSTEM, events: {events}}}]"
            );
            let listed = Vec::from_iter(listed.split_whitespace().map(str::to_owned));
            let affected = Affected::new(serde_yaml::from_str(&ranges).unwrap(), &listed);
            for (versions, expected) in [(inside, true), (outside, false)] {
                for version in versions.split_whitespace() {
                    assert_eq!(
                        affected.contains(&version.parse().unwrap()),
                        expected,
                        "{version} in {events}"
                    );
                }
            }
        }
    }
}
