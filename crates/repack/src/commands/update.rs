//! `repack update`.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use diffy::Line;
use repack_error::Hinted;
use repack_recipe::RenderRequest;
use repack_scaffold::{Drafted, Identity, Redrafted, Release};
use repack_text::{encode_like, read_text, replace_file};
use repack_wheels::{RetryPolicy, Wheel};

use super::drafting::{Input, draft_again};
use crate::context::{Context, Session};
use crate::guard::within_limits;
use crate::network::Network;
use crate::output;

#[derive(clap::Args)]
pub struct Args {
    /// A path, or a name under ./recipes
    recipe: PathBuf,
    /// A redistrib_*.json or an archive, as a file or a URL; or PROJECT[==VERSION] [default: the newest of the recipe's wheels]
    source: Option<String>,
    /// Only report, and exit 1 if the recipe would change
    #[arg(long)]
    check: bool,
    /// A variant file that the recipe needs; repeatable
    #[arg(short = 'm', long = "variant-config-files", value_name = "FILE")]
    variant_files: Vec<PathBuf>,
    #[command(flatten)]
    network: Network,
}

pub fn run(args: Args, context: &Context) -> Result<()> {
    let recipe = match &context.catalog.find(&args.recipe)?[..] {
        [recipe] if args.check || !context.catalog.is_built_in(recipe) => recipe.clone(),
        [_] => bail!(Hinted::new(
            format!(
                "{} is in the catalog, which cannot be changed",
                args.recipe.display()
            ),
            format!("copy it with `repack export {}`", args.recipe.display())
        )),
        _ => bail!(Hinted::new(
            format!("{} is not one recipe of your own", args.recipe.display()),
            "give the path of a recipe's folder"
        )),
    };
    let session = context.session(&args.network, None)?;
    let input = args
        .source
        .as_deref()
        .map(|source| Input::read(source, &session))
        .transpose()?;
    let folder = recipe.with_file_name("");
    if let Some(drafted) = Drafted::read(&folder)?.filter(|_| !args.check)
        && let Some(newer) = draft_again(&drafted, input.as_ref(), &session)?
    {
        drafted.check_platform(&newer)?;
        if let Some(redrafted) = drafted.merge(&newer, &folder)? {
            write_redrafted(&redrafted, &folder)?;
            replace(&folder.join(Drafted::FILE), &newer.to_json()?)?;
            output::message(format!("Updated {}", recipe.display()));
            return Ok(());
        }
        let changes = diffy::create_patch(drafted.recipe(), newer.recipe());
        edit_versions(&recipe, input.as_ref(), &args, &session, context)?;
        replace(&folder.join(Drafted::FILE), &newer.to_json()?)?;
        bail!(
            "the recipe was edited where the new release changes it, so only versions and hashes are updated; make the rest of these changes by hand:\n{changes}"
        );
    }
    edit_versions(&recipe, input.as_ref(), &args, &session, context)
}

fn write_redrafted(redrafted: &Redrafted, folder: &Path) -> Result<()> {
    for (name, text) in &redrafted.files {
        let path = folder.join(name);
        let old = if path.exists() {
            read_text(&path)?
        } else {
            String::new()
        };
        show_changes(&path, &old, text)?;
        replace(&path, text)?;
    }
    for warning in &redrafted.warnings {
        output::warning(warning);
    }
    Ok(())
}

fn edit_versions(
    recipe: &Path,
    input: Option<&Input>,
    args: &Args,
    session: &Session,
    context: &Context,
) -> Result<()> {
    let release = match input {
        Some(Input::Manifest(manifest)) => Release::Manifest(manifest),
        Some(Input::Project(project)) => Release::Project(project),
        Some(Input::File { file, location }) => {
            Release::File(&Identity::of(&file.name), location, &file.sha256)
        }
        None => Release::Newest,
    };
    let request = RenderRequest {
        variant_files: &args.variant_files,
        ..super::recipes::request(recipe, context)?
    };
    // The update itself starts pip, so it cannot run within those limits. It reports the recipe's other problems.
    let _ = within_limits(recipe, || repack_recipe::render(&request))?;
    let updated =
        repack_scaffold::update(&request, release, &|project, version, platform, python| {
            let wheel = Wheel {
                project,
                version,
                sha256: "",
                platform: platform.as_str(),
                python,
                retry_policy: RetryPolicy::FailFast,
            };
            match session
                .services
                .downloads
                .look_up_wheel(wheel, &session.task)
            {
                Ok(offer) => Ok((offer.version, offer.sha256)),
                Err(error) => Err(output::joined(
                    error.to_string().lines().map(str::trim),
                    ": ",
                )),
            }
        })?;

    let old = read_text(recipe)?;
    let shown = recipe.display();
    show_changes(recipe, &old, &updated.text)?;
    for note in updated.notes.iter().chain(&updated.stale) {
        output::warning(note);
    }
    if updated.text == old && updated.stale.is_empty() {
        output::message(format!("{shown} is up to date"));
    } else if args.check {
        bail!(Hinted::new(
            format!("{shown} is out of date"),
            "run the command without --check"
        ));
    } else {
        replace(recipe, &updated.text)?;
        output::message(format!("Updated {shown}"));
    }
    if !updated.stale.is_empty() {
        bail!(Hinted::new(
            format!(
                "{shown} is left with {}",
                output::count(updated.stale.len(), "wrong sha256 line")
            ),
            "update it from the release's other files too, or remove those sources"
        ));
    }
    Ok(())
}

fn show_changes(path: &Path, old: &str, new: &str) -> Result<()> {
    let patch = diffy::DiffOptions::new()
        .set_context_len(0)
        .create_patch(old, new);
    let shown = output::masked(&path.to_string_lossy());
    for hunk in patch.hunks() {
        output::data(format!("{shown}:{}", hunk.old_range().start()))?;
        for line in hunk.lines() {
            match line {
                Line::Delete(text) => output::data(format!("- {}", text.trim_end()))?,
                Line::Insert(text) => output::data(format!("+ {}", text.trim_end()))?,
                Line::Context(_) => {}
            }
        }
    }
    Ok(())
}

/// Keeps the file's byte-order mark.
fn replace(recipe: &Path, text: &str) -> Result<()> {
    if !recipe.exists() {
        return Ok(fs_err::write(recipe, text)?);
    }
    Ok(replace_file(
        recipe,
        encode_like(&fs_err::read(recipe)?, text),
    )?)
}
