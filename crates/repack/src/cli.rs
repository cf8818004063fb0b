//! The command line. Each command's options stand beside its code.

use std::path::{Path, PathBuf};

use clap::{Parser, Subcommand};

use crate::commands::{
    build, cache, export, history, import, index, inspect, mirror, new, promote, prune, publish,
    remove, render, scan, search, serve, sign, test, token, trash, update, verify, yank,
};
use crate::global_options::GlobalOptions;
use crate::sandbox::SandboxArgs;

const VERSION: &str = concat!(env!("CARGO_PKG_VERSION"), " (", env!("REPACK_COMMIT"), ")");
const EXAMPLES: &str = "\
Examples:
  repack build cudnn --variant cuda12            # package a vendor's library into ./channel
  repack import torch --python 3.12              # import a Python stack
  repack mirror pytorch --to channel --gpu h100  # copy conda-forge's, with only your GPU's code
  repack serve channel                           # host it on http://127.0.0.1:8000";

/// Turns prebuilt GPU libraries and Python stacks into conda packages, and hosts them in a private channel.
#[derive(Parser)]
#[command(name = "repack", version = VERSION, after_help = EXAMPLES)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    #[command(flatten)]
    pub global: GlobalOptions,
}

impl Command {
    /// The other commands run at most a helper's link script.
    pub fn sandbox(&self) -> SandboxArgs {
        match self {
            Self::Build(build::Args { sandbox, .. })
            | Self::Import(import::Args { sandbox, .. })
            | Self::Mirror(mirror::Args { sandbox, .. })
            | Self::Test(test::Args { sandbox, .. })
            | Self::Shell(sandbox) => sandbox.clone(),
            _ => SandboxArgs::default(),
        }
    }

    /// The file of the private key that it signs with.
    pub fn key_file(&self) -> Option<&Path> {
        match self {
            Self::Build(build::Args { signing, .. })
            | Self::Import(import::Args { signing, .. })
            | Self::Mirror(mirror::Args { signing, .. })
            | Self::Publish(publish::Args { signing, .. }) => signing.sign_key.as_deref(),
            Self::Sign(args) => Some(&args.key),
            _ => None,
        }
    }

    /// The URL of the server that packages are copied to from elsewhere.
    pub fn destination_url(&self) -> Option<String> {
        match self {
            Self::Publish(args) => args.destination.to.url(),
            Self::Mirror(args) => args.destination.to.url(),
            Self::Promote(args) => args.to.url(),
            _ => None,
        }
    }
}

#[derive(Subcommand)]
pub enum Command {
    /// Build, audit and test packages, and add them to a channel
    #[command(
        after_help = "Examples:\n  repack build cudnn --variant cuda12\n  repack build cudnn9 --target-platform linux-aarch64 --variant cuda12\n  repack build recipes/ --skip-existing --keep-going"
    )]
    Build(build::Args),
    /// Turn Python wheels, with all that they need, into tested packages
    #[command(
        after_help = "Examples:\n  repack import torch==2.11.0 --python 3.12\n  repack import 'jax[cuda13]' --python 3.12 --dry-run\n  repack import -r requirements.txt --python 3.12 --no-index --find-links wheels\n  repack import uv.lock --python 3.12 --extra gpu\n  repack import environment.yml\n  repack import pylock.toml"
    )]
    Import(import::Args),
    /// Show what would be built
    #[command(
        after_help = "Examples:\n  repack render cudnn\n  repack render feedstock/recipe -m variant.yaml --solve --json"
    )]
    Render(render::Args),
    /// Show the recipes at hand, with their versions and variants
    #[command(after_help = "Example:\n  repack list")]
    List,
    /// Install a package in a fresh prefix, load its libraries and run its tests
    #[command(after_help = "Example:\n  repack test channel/linux-64/NAME-1.0-0.conda")]
    Test(test::Args),
    /// Show a package's or a library's metadata, needs, GPU targets and origin
    #[command(
        after_help = "Examples:\n  repack inspect channel/linux-64/NAME-1.0-0.conda --audit\n  repack inspect libNAME.so.1 --json"
    )]
    Inspect(inspect::Args),
    /// Check every hash of a package or a channel again, and its signatures
    #[command(
        after_help = "Examples:\n  repack verify channel --solve\n  repack verify channel --key release.pub\n  repack verify channel/linux-64/NAME-1.0-0.conda --source"
    )]
    Verify(verify::Args),
    /// List the known vulnerabilities of a channel's Python packages
    #[command(
        after_help = "Examples:\n  repack scan channel --advisories all.zip\n  repack scan https://conda.example.com/prod stack-torch=2 --advisories osv/ --json"
    )]
    Scan(scan::Args),
    /// Sign a channel's packages with your own key
    #[command(
        after_help = "Examples:\n  openssl genpkey -algorithm ed25519 -out release.pem\n  repack sign channel --key release.pem\n  repack sign channel linux-64/NAME-1.0-0.conda --key release.pem"
    )]
    Sign(sign::Args),
    /// Bring every form of a channel's index up to date
    #[command(after_help = "Examples:\n  repack index channel\n  repack index s3://bucket/prefix")]
    Index(index::Args),
    /// Add packages to a folder, a bucket or a running server
    #[command(
        after_help = "Examples:\n  repack publish channel/linux-64/*.conda --to s3://bucket/prefix\n  REPACK_TOKEN=... repack publish NAME-1.0-0.conda --to https://conda.example.com"
    )]
    Publish(publish::Args),
    /// Hide packages from solves, and keep them for lock files
    #[command(after_help = "Example:\n  repack yank linux-64/NAME-1.0-0.conda --from channel")]
    Yank(yank::Args),
    /// Show yanked packages again
    #[command(after_help = "Example:\n  repack unyank linux-64/NAME-1.0-0.conda --from channel")]
    Unyank(yank::Args),
    /// Copy packages to another channel, with what they need from their own
    #[command(
        after_help = "Examples:\n  repack promote cudnn --from /srv/dev --to /srv/prod --dry-run\n  REPACK_TOKEN=... repack promote 'cudnn=8.9' --from https://conda.example.com/dev --to https://conda.example.com/prod"
    )]
    Promote(promote::Args),
    /// Move packages to the channel's trash, which breaks lock files that name them
    #[command(after_help = "Example:\n  repack remove linux-64/NAME-1.0-0.conda --from channel")]
    Remove(remove::Args),
    /// Move old versions that no kept package needs to the trash
    #[command(
        after_help = "Example:\n  repack prune channel --keep 3 --protect projects/*/pixi.lock --dry-run"
    )]
    Prune(prune::Args),
    /// Bring packages back from the trash, with their yanks and corrections
    #[command(after_help = "Example:\n  repack restore linux-64/NAME-1.0-0.conda --in channel")]
    Restore(trash::RestoreArgs),
    /// Show or empty a channel's trash
    #[command(
        after_help = "Examples:\n  repack trash channel\n  repack trash channel --empty --older-than 30d"
    )]
    Trash(trash::Args),
    /// Copy what a lock file or some specs need into a channel
    #[command(
        after_help = "Examples:\n  repack mirror pixi.lock --to offline-channel\n  repack mirror python=3.12 cudnn -c ./channel -c conda-forge --to offline-channel\n  repack mirror python=3.13 'pytorch=2.10=cuda129*' --to channel --gpu h100"
    )]
    Mirror(mirror::Args),
    /// Find a channel's packages by name, library or GPU
    #[command(
        after_help = "Examples:\n  repack search channel 'libcu*'\n  repack search channel --library libz.so.1\n  repack search https://conda.example.com/prod --gpu h100 --json"
    )]
    Search(search::Args),
    /// Show who published, promoted, yanked or removed what
    #[command(after_help = "Example:\n  repack history https://conda.example.com/prod --json")]
    History(history::Args),
    /// Host one channel or several over HTTP
    #[command(
        after_help = "Examples:\n  repack serve channel\n  repack serve --channel dev=/srv/dev --channel prod=s3://bucket/prod --proxy conda-forge=conda-forge\n  repack serve --proxy conda-forge=conda-forge --policy conda-forge=policy.yaml\n  repack serve s3://bucket/prefix --listen 0.0.0.0:8443 --tls-cert chain.pem --tls-key key.pem"
    )]
    Serve(serve::Args),
    /// Manage a server's access tokens
    #[command(
        after_help = "Examples:\n  repack token add ci --scope write --expires 90d\n  repack token revoke ci"
    )]
    Token(token::Args),
    /// Write a recipe from a vendor's manifest, wheel, deb, rpm or tarball
    #[command(
        after_help = "Examples:\n  repack new redistrib_12.9.1.json --component libcublas\n  repack new nvidia-nccl-cu12==2.27.3\n  repack new ./vendor-1.2.tar.gz"
    )]
    New(new::Args),
    /// Copy a recipe of the catalog into ./recipes, to change or update it
    #[command(after_help = "Example:\n  repack export cudnn9")]
    Export(export::Args),
    /// Move a recipe to a newer manifest or wheel
    #[command(
        after_help = "Examples:\n  repack update recipes/cudnn9 redistrib_9.14.0.json\n  repack update recipes/nccl --check"
    )]
    Update(update::Args),
    /// Open a shell in the last failed build, with its environments and variables
    #[command(after_help = "Example:\n  repack shell")]
    Shell(SandboxArgs),
    /// Show or prune the cache
    #[command(after_help = "Examples:\n  repack cache\n  repack cache prune --all")]
    Cache(cache::Args),
    /// Print a completion script for a shell
    #[command(
        after_help = "Example:\n  repack completions bash > ~/.local/share/bash-completion/completions/repack"
    )]
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
    /// Write a manual page for each command
    #[command(after_help = "Example:\n  repack man-pages ~/.local/share/man/man1")]
    ManPages {
        /// The folder to write them into
        dir: PathBuf,
    },
    /// The load harness's child process
    #[command(hide = true)]
    LoadLibrary { library: PathBuf },
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use super::*;

    /// The `repack` command in `line`, if it has one, must be a right call.
    #[track_caller]
    fn assert_parses(line: &str) -> bool {
        let words = shlex::split(line).unwrap_or_default();
        let mut rest = words
            .iter()
            .skip_while(|word| word.contains('='))
            .peekable();
        if rest.peek().is_none_or(|word| *word != "repack") {
            return false;
        }
        if let Err(error) =
            Cli::try_parse_from(rest.take_while(|word| ![">", "|", "&&"].contains(&word.as_str())))
        {
            assert_eq!(error.exit_code(), 0, "{line}\n{error}");
        }
        true
    }

    fn assert_has_examples(command: &clap::Command) {
        let help = command
            .get_after_help()
            .map(ToString::to_string)
            .unwrap_or_default();
        assert!(
            help.lines().filter(|line| assert_parses(line)).count() > 0,
            "{} has no example",
            command.get_name()
        );
        command
            .get_subcommands()
            .filter(|command| !command.is_hide_set())
            .for_each(assert_has_examples);
    }

    #[test]
    fn every_command_has_an_example_that_is_a_right_call() {
        assert_has_examples(&Cli::command());
    }

    #[test]
    fn the_manuals_commands_are_right_calls() {
        let pages = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs")).unwrap();
        let texts = Vec::from_iter(
            pages.filter_map(|page| std::fs::read_to_string(page.unwrap().path()).ok()),
        );
        let blocks = texts.iter().flat_map(|text| {
            text.split("```")
                .filter_map(|block| block.strip_prefix("bash\n"))
        });
        assert!(
            blocks
                .flat_map(str::lines)
                .filter(|line| assert_parses(line))
                .count()
                > 10
        );
    }
}
