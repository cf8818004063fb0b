//! `repack new`.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use rattler_conda_types::Subdir;
use repack_build::{Reporter, Workshop};
use repack_error::Hinted;
use repack_scaffold::{Archive, Draft, Identity, Manifest};
use repack_source::{Fetched, Fetcher, Placement, Wheel};

use crate::catalog::{KNOWN_LIBRARIES, LOCAL_FOLDER};
use crate::context::{Context, Network};
use crate::output;

const MAX_MANIFEST_BYTES: u64 = 16 << 20;
/// The Python that a recipe's wheel is chosen for unless its variants name another.
const PYTHON: &str = "3.12";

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
    #[command(flatten)]
    network: Network,
}

/// What the user pointed `new` or `update` at.
pub enum Input {
    Manifest(Manifest),
    /// A file, and how a recipe names it.
    File(Fetched, String),
    Project(Identity),
}

impl Input {
    /// The user chose this file, and its hash is what the recipe will pin, so it needs no checksum.
    pub fn read(source: &str, workshop: &Workshop, context: &Context) -> Result<Self> {
        let (is_local, is_url) = (Path::new(source).is_file(), source.contains(':'));
        if !is_local && !is_url {
            let (project, version) = source.split_once("==").unwrap_or((source, ""));
            if project.contains(['/', '.']) {
                bail!(Hinted::new(
                    format!("{source} does not exist"),
                    "give a file, a URL, or a wheel as PROJECT==VERSION"
                ));
            }
            return Ok(Self::Project(Identity {
                name: project.to_lowercase().replace('_', "-"),
                version: version.to_owned(),
            }));
        }
        let location = if is_local {
            std::path::absolute(source)?.display().to_string()
        } else {
            source.to_owned()
        };
        context.progress.phase("fetch", source);
        let fetcher = Fetcher {
            allow_unverified: true,
            ..workshop.fetcher.clone()
        };
        let file = workshop.wait(fetcher.file(
            std::slice::from_ref(&location),
            &[],
            &|done, total| context.progress.progress(done, total),
        ))?;
        let location = if is_local {
            location
        } else {
            repack_http::public_url(source)
        };
        if !file.name.ends_with(".json") {
            return Ok(Self::File(file, location));
        } else if fs_err::metadata(&file.path)?.len() > MAX_MANIFEST_BYTES {
            bail!("{source} is over the limit of 16 MiB for a manifest");
        }
        Ok(Self::Manifest(Manifest::parse(
            &fs_err::read(&file.path)?,
            source,
        )?))
    }
}

pub fn run(args: Args, context: &Context) -> Result<()> {
    let workshop = context.workshop(&args.network, None)?;
    let draft = match Input::read(&args.source, &workshop, context)? {
        Input::Manifest(manifest) => {
            let beside = args
                .source
                .rsplit_once('/')
                .filter(|_| args.source.contains("://"))
                .map(|(folder, _)| repack_http::public_url(folder));
            let base_url = args
                .base_url
                .clone()
                .or(beside)
                .or(manifest.base_url())
                .ok_or_else(|| {
                    Hinted::new("the manifest does not name its product", "pass --base-url")
                })?;
            manifest.draft(args.component.as_deref(), &base_url, args.name.as_deref())?
        }
        Input::File(file, location) => from_archive(
            &args,
            &file,
            Identity::of(&file.name),
            Some(&location),
            &workshop,
        )?,
        Input::Project(Identity { name, version }) => {
            let platform = args
                .target_platform
                .or(Subdir::current())
                .unwrap_or(Subdir::NoArch);
            let wanted = Wheel {
                project: &name,
                version: &version,
                sha256: "",
                platform: platform.as_str(),
                python: PYTHON,
                retry_policy: repack_source::RetryPolicy::Retry,
            };
            let (version, sha256) = workshop.look_up_wheel(wanted)?;
            let file = workshop.wait(workshop.fetch_wheel(Wheel {
                version: &version,
                sha256: &sha256,
                ..wanted
            }))?;
            from_archive(
                &args,
                &file,
                Identity {
                    name: name.clone(),
                    version,
                },
                None,
                &workshop,
            )?
        }
    };
    context.progress.finish();
    let folder = args
        .output_dir
        .unwrap_or(Path::new(LOCAL_FOLDER).join(&draft.name));
    if let Some(existing) = draft
        .files
        .iter()
        .map(|(name, _)| folder.join(name))
        .chain(repack_recipe::find_recipe(&folder))
        .find(|path| path.exists())
    {
        bail!(Hinted::new(
            format!("{} exists", existing.display()),
            "move it to the new release with `repack update`, or choose another folder with --output-dir"
        ));
    }
    fs_err::create_dir_all(&folder)?;
    draft
        .files
        .iter()
        .try_for_each(|(name, text)| fs_err::write(folder.join(name), text))?;
    draft
        .notes
        .iter()
        .for_each(|note| context.progress.notice(note));
    output::message(format!(
        "Build it with: repack build {}",
        shlex::try_quote(&folder.to_string_lossy())?
    ));
    Ok(output::data(folder.display())?)
}

fn from_archive(
    args: &Args,
    file: &Fetched,
    mut identity: Identity,
    location: Option<&str>,
    workshop: &Workshop,
) -> Result<Draft> {
    identity.version = args.version.clone().unwrap_or(identity.version);
    workshop.in_scratch(|scratch| {
        let unpacked = &scratch.join("files");
        repack_source::place_file(
            file,
            Placement {
                destination: unpacked,
                name: &file.name,
                unpack: true,
                hoist: true,
                threads: std::thread::available_parallelism().map_or(1, usize::from),
            },
            &|_, _| {},
        )?;
        Ok(Archive {
            identity: &identity,
            unpacked,
            location,
            sha256: &file.sha256,
            known_libraries: KNOWN_LIBRARIES,
        }
        .draft(args.name.as_deref())?)
    })
}
