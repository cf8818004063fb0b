//! `repack new`.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use rattler_conda_types::Subdir;
use repack_error::Hinted;
use repack_scaffold::{Choices, Draft, Drafted, Identity, Manifest};

use super::drafting::{Drafter, Input};
use crate::catalog::LOCAL_FOLDER;
use crate::context::Context;
use crate::network::Network;
use crate::{findings, output};

#[derive(clap::Args)]
pub struct Args {
    /// A redistrib_*.json, wheel, deb, rpm or tarball, as a file or a URL; or a wheel as PROJECT[==VERSION]
    source: String,
    /// The manifest's component
    #[arg(long)]
    component: Option<String>,
    /// The package's name [default: from the source]
    #[arg(long)]
    name: Option<String>,
    /// The version, for an archive whose name has none
    #[arg(long)]
    version: Option<String>,
    /// Where the manifest's archives are [default: beside a manifest's URL, or at NVIDIA]
    #[arg(long, value_name = "URL")]
    base_url: Option<String>,
    /// The recipe's folder [default: recipes/NAME]
    #[arg(short = 'o', long, value_name = "DIR")]
    output_dir: Option<PathBuf>,
    /// The platform of a wheel that is named by its project [default: this machine's]
    #[arg(long, value_name = "SUBDIR")]
    target_platform: Option<Subdir>,
    /// Also write recipes for the nvidia-* wheels that it requires, beside this one, and depend on those
    #[arg(short = 'r', long)]
    recursive: bool,
    #[command(flatten)]
    network: Network,
}

pub fn run(args: Args, context: &Context) -> Result<()> {
    let session = context.session(&args.network, None)?;
    let drafter = Drafter {
        session: &session,
        environments: session.services.environments()?,
        platform: args
            .target_platform
            .or(Subdir::current())
            .unwrap_or(Subdir::NoArch),
        is_recursive: args.recursive,
    };
    let name = args.name.as_deref();
    let mut base_url = None;
    let (subject, (draft, required)) = match Input::read(&args.source, &session)? {
        Input::Manifest(manifest) => {
            let component = manifest.choose(args.component.as_deref())?;
            let base_url = base_url.insert(base_url_of(&args, &manifest)?);
            let mut draft = manifest.draft(component, base_url, name)?;
            if name.is_none() {
                let free = drafter.free_name(draft.name.clone(), &draft.name, &BTreeSet::new())?;
                draft = manifest.draft(component, base_url, Some(&free))?;
            }
            (component.to_owned(), (draft, BTreeMap::new()))
        }
        Input::File { file, location } => {
            let mut identity = Identity::of(&file.name);
            identity.version = args.version.clone().unwrap_or(identity.version);
            let archive = drafter.read_file(&file, identity.clone(), Some(&location))?;
            (identity.name, drafter.draft(&archive, name)?)
        }
        Input::Project(Identity {
            name: project,
            version,
        }) => {
            let archive = drafter.read_wheel(&project, drafter.look_up(&project, &version)?)?;
            (project, drafter.draft(&archive, name)?)
        }
    };
    let write = |draft: &Draft, subject: &str, folder: &Path| {
        let choices = Choices {
            name: draft.name.clone(),
            subject: subject.to_owned(),
            base_url: base_url.clone(),
            platform: drafter.platform,
            is_recursive: args.recursive,
        };
        write(draft, choices, folder)?;
        report(draft, &drafter);
        output::data(folder.display())?;
        anyhow::Ok(shlex::try_quote(&folder.to_string_lossy())?.into_owned())
    };
    let folder = args
        .output_dir
        .clone()
        .unwrap_or(Path::new(LOCAL_FOLDER).join(&draft.name));
    let mut folders = vec![write(&draft, &subject, &folder)?];
    for (project, draft) in &required {
        let beside = folder.with_file_name(&draft.name);
        if repack_recipe::find_recipe(&beside).is_some() {
            output::message(format!(
                "{} has a recipe already, which is kept",
                beside.display()
            ));
        } else if args.recursive {
            folders.push(write(draft, project, &beside)?);
        } else {
            let (name, version) = (&draft.name, &draft.version);
            output::warning(format!(
                "it depends on `{name}`; write that with `repack new {project}=={version}`"
            ));
        }
    }
    output::message(format!("Build it with: repack build {}", folders.join(" ")));
    Ok(())
}

/// Overwrites nothing, and puts no recipe beside one in the other format.
fn write(draft: &Draft, choices: Choices, folder: &Path) -> Result<()> {
    // First, since only then does a path with `..` in it lead anywhere.
    fs_err::create_dir_all(folder)?;
    let paths = draft.files.keys().map(|name| folder.join(name));
    if let Some(existing) = paths
        .chain(repack_recipe::find_recipe(folder))
        .find(|path| path.symlink_metadata().is_ok())
    {
        let hint = "move it to the new release with `repack update`, or choose another folder with --output-dir";
        bail!(Hinted::new(format!("{} exists", existing.display()), hint));
    }
    for (name, text) in &draft.files {
        fs_err::write(folder.join(name), text)?;
    }
    let drafted = Drafted::new(choices, draft.files.clone());
    Ok(fs_err::write(
        folder.join(Drafted::FILE),
        drafted.to_json()?,
    )?)
}

fn report(draft: &Draft, drafter: &Drafter) {
    let task = &drafter.session.task;
    for note in &draft.notes {
        task.notice(note);
    }
    let hidden = repack_build::hidden_package(
        &draft.name,
        &[],
        drafter.platform,
        &drafter.environments.solver,
        task,
    );
    findings::print(hidden.as_slice());
}

fn base_url_of(args: &Args, manifest: &Manifest) -> Result<String> {
    let url_parts = args
        .source
        .rsplit_once('/')
        .filter(|_| args.source.contains("://"));
    let beside_manifest = url_parts.map(|(folder, _)| repack_http::public_url(folder));
    let base_url = args
        .base_url
        .clone()
        .or(beside_manifest)
        .or(manifest.base_url());
    Ok(base_url
        .ok_or_else(|| Hinted::new("the manifest does not name its product", "pass --base-url"))?)
}
