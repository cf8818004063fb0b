//! `repack serve`.

mod args;
mod places;
mod policies;

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Result, bail};
use repack_channel::Channel;
use repack_error::{Hinted, with_hint};
use repack_policy::Rule;
use repack_server::{Channels, Log, LogWriter, Readers, Server, ServerOptions, Site, Source};
use tokio::signal::unix::{SignalKind, signal};

use crate::context::Context;
use crate::settings::Settings;
use crate::{interruption, machine, output};
pub use args::Args;
use places::{Place, check_stores, open_store, upstream_url};

pub fn run(args: Args, context: &Context) -> Result<()> {
    let places = args.places(&context.settings)?;
    if args.dry_run {
        return policies::dry_run(
            &places,
            &args.policies(&places, &context.settings)?,
            context,
        );
    }
    machine::release_free_memory_regularly();
    let writer = LogWriter::start(args.log_format(), output::shown_line);
    crate::logging::continue_in(writer.log.clone());
    let mut daemon = Daemon {
        places,
        settings: context.settings.clone(),
        args,
        context,
        log: writer.log.clone(),
        stores: BTreeMap::new(),
    };
    let outcome = daemon.run();
    writer.flush();
    outcome
}

/// Once it serves, it writes only to its log, since standard error may stall.
struct Daemon<'a> {
    args: Args,
    context: &'a Context,
    log: Log,
    places: Channels<Place>,
    /// The last good ones.
    settings: Settings,
    /// All that it has served, since an upload outlasts a reload.
    stores: BTreeMap<PathBuf, Channel>,
}

impl Daemon<'_> {
    fn run(&mut self) -> Result<()> {
        let context = self.context;
        let stop = interruption::stop_signal()?;
        let mut hangups = signal(SignalKind::hangup())?;
        let (channels, options) = self.open(&self.places.clone(), &context.settings)?;
        let token_file = options.tokens.path.display().to_string();
        let server = Server::bind(&channels, options)?;
        check_stores(&channels, &self.log, context);
        let readers = context.runtime.block_on(server.readers())?;
        let access = describe_access(readers, &token_file);
        (self.log.write)(&format!(
            "Serving {} at {} ({access})",
            self.shown(),
            server.url()?
        ));
        let site = server.site();
        let mut running = context.runtime.spawn(server.run(Box::pin(stop)));
        let mut is_reload_next = async || {
            tokio::select! {
                _ = hangups.recv() => true,
                _ = &mut running => false,
            }
        };
        while context.runtime.block_on(is_reload_next()) {
            self.reload(&site);
        }
        self.stores.values().for_each(Channel::abort_uploads);
        (self.log.write)("Stopped");
        Ok(())
    }

    fn open(
        &mut self,
        places: &Channels<Place>,
        settings: &Settings,
    ) -> Result<(Channels<Source>, ServerOptions)> {
        let options = self
            .args
            .options(places, settings, self.context, &self.log)?;
        for (name, place) in places.all() {
            if matches!(place, Place::Store(_))
                && options
                    .policies
                    .get(&name.cloned())
                    .is_some_and(|policy| policy.has(Rule::MinAge))
            {
                let route = name.map_or("/".into(), |name| format!("/{name}/"));
                self.log.notice(&format!(
                    "{route} is no proxy, so its policy's `min-age` does not apply"
                ));
            }
        }
        let channels = places.try_map(|_, place| match place {
            Place::Upstream(channel) => upstream_url(channel).map(Source::Upstream),
            Place::Store(place) => {
                if !self.stores.contains_key(place) {
                    let channel = open_store(place, &options.tokens.path, &self.log)?;
                    self.stores.insert(place.clone(), channel);
                }
                Ok(Source::Own(self.stores[place].clone()))
            }
        })?;
        Ok((channels, options))
    }

    /// Each part stands alone, so that a typing error in the settings neither lets a certificate expire nor keeps an old policy.
    fn reload(&mut self, site: &Site) {
        match site.reload_certificate() {
            Ok(false) => {}
            Ok(true) => self.log.notice("took the certificate"),
            Err(error) => {
                let cause = one_line(&output::explained(&error));
                self.log
                    .warn(&format!("the old certificate stays in force: {cause}"));
            }
        }
        let reloaded = self
            .context
            .read_settings_again()
            .and_then(|settings| self.serve_by(settings, site));
        let Err(error) = reloaded else {
            return self.log.notice(&format!(
                "reloaded the settings and any policies; serving {}",
                self.shown()
            ));
        };
        let cause = one_line(&output::error_text(&error));
        match self.serve_by(self.settings.clone(), site) {
            Ok(()) => self
                .log
                .warn(&format!("the old settings stay in force: {cause}")),
            Err(_) => self.log.warn(&format!(
                "the old policies and the old settings stay in force: {cause}"
            )),
        }
    }

    /// Reads the policies again too.
    fn serve_by(&mut self, settings: Settings, site: &Site) -> Result<()> {
        let places = self.args.places(&settings)?;
        if let (Channels::Named(_), Channels::One(_)) = (&self.places, &places) {
            bail!(Hinted::new(
                "the settings name no channel",
                "restore `serve.channels` or `serve.proxies`"
            ));
        }
        let (channels, options) = self.open(&places, &settings)?;
        site.replace_channels(&channels, options)?;
        (self.places, self.settings) = (places, settings);
        Ok(())
    }

    fn shown(&self) -> String {
        let shown = self.places.all().into_iter().map(|(name, place)| {
            let place = match place {
                Place::Store(place) => place.display().to_string(),
                Place::Upstream(_) => "a proxy".into(),
            };
            name.map_or(place.clone(), |name| format!("{place} as /{name}/"))
        });
        output::joined(shown, ", ")
    }
}

fn one_line(text: &str) -> String {
    output::joined(text.lines().map(str::trim), "; ")
}

fn describe_access(readers: Readers, token_file: &str) -> String {
    match readers {
        Readers::Anyone => "anyone who can connect may read".into(),
        Readers::TokenHolders => format!("every request needs a token from {token_file}"),
        Readers::Nobody => {
            output::warning(with_hint(
                format!("{token_file} has no tokens, so every request is refused"),
                Some(
                    "restore the file, run `repack token add NAME`, or pass --allow-anonymous"
                        .into(),
                ),
            ));
            "nobody may read yet".into()
        }
    }
}
