//! What `mirror` says that it would do, what `--gpu` has done, and how to install that.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use rattler_conda_types::{PackageRecord, RepoDataRecord, Subdir};
use repack_build::Unpublished;
use repack_gpu::{Gpus, build_pattern};
use repack_mirror::{Mirrored, SlimMirror, WantedEnvironment};
use repack_select::{Replacement, rewrite_lock_file};
use repack_text::replace_file;

use super::present::DestinationIndex;
use super::slim::Originals;
use super::wanted::Wanted;
use crate::commands::gpus;
use crate::commands::location::Location;
use crate::findings;
use crate::output::{self, count, size};

pub fn plain_dry_run(wanted: &Wanted, present: &DestinationIndex) -> Result<()> {
    let rows = wanted.packages.iter().map(|locked| {
        let action = match present.entry_of(locked) {
            None => "copy",
            Some(entry) if locked.fields.agree_with(&entry.record) => "keep",
            Some(_) => "correct",
        };
        format!("{action}\t{}", locked.file_name())
    });
    Ok(output::table(rows)?)
}

pub fn slim_dry_run(
    mirror: &SlimMirror,
    originals: &Originals,
    earlier: &BTreeMap<usize, RepoDataRecord>,
    present: &DestinationIndex,
    gpus: &Gpus,
) -> Result<()> {
    let mut rows = Vec::new();
    for (Mirrored { entry, .. }, fetched) in originals.mirrored.iter().zip(&originals.fetched) {
        let action = match (fetched, present.entry(&entry.key)) {
            (None, _) => "keep",
            (_, None) => "copy",
            (_, Some(there)) if there.sha256() == entry.sha256() => "correct",
            (_, Some(_)) => "replace",
        };
        rows.push(format!(
            "{action}\t{}\t{}",
            entry.key,
            size(entry.record.size.unwrap_or(0))
        ));
    }
    for position in mirror.slim() {
        let (action, reason) = match originals.mirrored[position].loses_code(gpus) {
            _ if earlier.contains_key(&position) => ("keep", "is there"),
            true => ("slim", "has GPU code"),
            false => ("relabel", "leads to slim builds"),
        };
        rows.push(format!("{action}\t{}\t{reason}", mirror.slim_key(position)));
    }
    Ok(output::table(rows)?)
}

pub struct Summary<'a> {
    pub destination: &'a Location,
    pub wanted: &'a Wanted,
    pub mirrored: &'a [Mirrored],
    pub environments: &'a [WantedEnvironment],
    /// By the positions of their originals.
    pub slim_builds: &'a BTreeMap<usize, PackageRecord>,
    pub gpus: &'a Gpus,
    pub environ: &'a BTreeMap<String, String>,
}

impl Summary<'_> {
    /// Also writes the slim lock files.
    pub fn print(
        &self,
        mirror: &SlimMirror,
        built: Option<&Unpublished>,
        elapsed: Duration,
    ) -> Result<()> {
        if let Some(built) = built {
            findings::print_for_mirror(&built.findings);
        }
        output::message(format!(
            "Mirrored {} to {}, with {} for {}, {} of them new",
            count(self.mirrored.len(), "package"),
            self.destination,
            count(self.slim_builds.len(), "slim build"),
            self.gpus,
            built.map_or(0, |built| built.slimming.len()),
        ));
        if let Some(built) = built {
            gpus::say_what_was_saved(built.slimming.iter().copied());
            for tested in &built.tests {
                output::message(format!(
                    "  test:  {}",
                    findings::load_summary(tested).unwrap_or("no library has changed".into())
                ));
            }
            if built.tests.is_empty() {
                output::message("  test:  skipped");
            }
        }
        if self.slim_builds.is_empty() {
            gpus::warn_that_nothing_is_slim(self.gpus);
        }
        for environment in self.environments {
            self.print_download(environment);
        }
        for path in &self.wanted.lock_files {
            self.write_lock_file(path, mirror)?;
        }
        output::message(format!("  time:  {:.1} s", elapsed.as_secs_f64()));
        for environment in self.environments {
            self.print_install_line(environment, mirror)?;
        }
        Ok(())
    }

    fn print_download(&self, environment: &WantedEnvironment) {
        let (mut whole, mut slim) = (0, 0);
        for position in &environment.packages {
            let original = &self.mirrored[*position].entry.record;
            whole += original.size.unwrap_or(0);
            slim += self
                .slim_builds
                .get(position)
                .unwrap_or(original)
                .size
                .unwrap_or(0);
        }
        if slim != whole {
            output::message(format!(
                "  size:  {} to download in place of {}, for {}",
                size(slim),
                size(whole),
                environment.name
            ));
        }
    }

    /// Beside the user's, with the GPUs in its name. All its packages come from the destination.
    fn write_lock_file(&self, path: &Path, mirror: &SlimMirror) -> Result<()> {
        let mut replacements = BTreeMap::new();
        for (position, (locked, Mirrored { entry, .. })) in
            self.wanted.packages.iter().zip(self.mirrored).enumerate()
        {
            let slim = self.slim_builds.get(&position);
            let key = slim.map_or(entry.key.clone(), |_| mirror.slim_key(position));
            let replacement = Replacement {
                url: repack_http::public_url(self.destination.url_of(&key)?.as_str()),
                record: slim.unwrap_or(&entry.record).clone(),
                is_other_build: slim.is_some(),
            };
            replacements.insert(locked.location.clone(), replacement);
        }
        for (alias, location) in &self.wanted.aliases {
            replacements.insert(alias.clone(), replacements[location].clone());
        }
        let pattern = build_pattern(self.gpus);
        let mut slim_path = path.with_extension("").into_os_string();
        slim_path.push(format!(".{}", pattern.trim_matches(['*', '_'])));
        let slim_path =
            Path::new(&slim_path).with_added_extension(path.extension().unwrap_or_default());
        let text = rewrite_lock_file(path, &replacements, self.environ)?;
        if !fs_err::read(&slim_path).is_ok_and(|old| old == text.as_bytes()) {
            replace_file(&slim_path, text)?;
        }
        output::message(format!(
            "  lock:  {}, to use in place of {}",
            slim_path.display(),
            path.display()
        ));
        Ok(())
    }

    fn print_install_line(
        &self,
        environment: &WantedEnvironment,
        mirror: &SlimMirror,
    ) -> Result<()> {
        let specs = mirror.install_specs(environment, self.slim_builds);
        if specs.is_empty() {
            return Ok(());
        }
        let mut words = Vec::from(["micromamba", "create", "-n", "gpu"].map(String::from));
        if let Some(platform) = environment
            .platform(self.mirrored)
            .filter(|platform| Some(*platform) != Subdir::current())
        {
            words.extend(["--platform".into(), platform.to_string()]);
        }
        words.extend([
            "--override-channels".into(),
            "-c".into(),
            self.destination.for_clients(),
        ]);
        let words = words.iter().chain(&specs).map(String::as_str);
        output::message(format!("Install with: {}", shlex::try_join(words)?));
        Ok(())
    }
}
