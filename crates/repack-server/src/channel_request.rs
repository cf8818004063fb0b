//! What a request does in a channel, once it has been admitted.

use std::collections::HashMap;

use axum::response::{IntoResponse, Redirect, Response};
use http::{Request, StatusCode};
use repack_channel::names::{FRONT_PAGE, has_package_suffix};
use repack_channel::{Attested, Error, Planned, PublishOptions, UNFILTERED_HEADER};
use repack_remote::{EmptyTrashRequest, PromoteRequest, RestoreRequest};
use tokio::task::block_in_place;

use crate::access::Caller;
use crate::channel_name::ChannelName;
use crate::hosted::{Channels, Hosted, Served};
use crate::policy::{Filter, Origin};
use crate::proxy::Proxy;
use crate::refusal::Refusal;
use crate::request_body::{RequestBody, parameter};
use crate::route::Action;
use crate::upload::Receiver;
use crate::{download, json, pages};

pub(crate) struct ChannelRequest<'a> {
    pub channels: &'a Channels<Served>,
    pub hosted: &'a Hosted,
    pub name: Option<&'a ChannelName>,
    pub caller: &'a Caller,
    /// The token's name.
    pub who: &'a str,
    pub max_upload_bytes: u64,
}

impl ChannelRequest<'_> {
    pub async fn answer(
        &self,
        action: Action<'_>,
        request: Request<RequestBody>,
    ) -> Result<Response, Refusal> {
        let &Self { hosted, who, .. } = self;
        let channel = &hosted.channel;
        // Its futures are boxed, or every download would carry their size around.
        let receiver = Receiver {
            hosted,
            who,
            max_bytes: self.max_upload_bytes,
        };
        let set_yanked = |package, yanked| {
            let key = block_in_place(|| channel.set_yanked(package, yanked, who))?;
            Ok(key.into_response())
        };
        match action {
            Action::Download { key: "" } if let Some(redirect) = with_slash(&request) => {
                Ok(redirect)
            }
            Action::Download { key } => {
                let key = if key.is_empty() { FRONT_PAGE } else { key };
                match hosted
                    .filter
                    .as_ref()
                    .filter(|_| !self.sees_unfiltered(key, &request))
                {
                    Some(filter) => {
                        download::send_filtered(filter, Origin::Own(channel), key, &request).await
                    }
                    None => download::send(channel, &hosted.cache, key, &request).await,
                }
            }
            Action::Upload { key } => Box::pin(receiver.put(key, request)).await,
            Action::QuetzUpload { file } => Box::pin(receiver.quetz(file, request)).await,
            Action::PrefixUpload => Box::pin(receiver.prefix(request)).await,
            Action::Yank { package } => set_yanked(package, true),
            Action::Unyank { package } => set_yanked(package, false),
            Action::Correct { key } => {
                let sha256 = parameter(&request, "sha256");
                let patch = json::read(request).await?;
                block_in_place(|| channel.correct(key, sha256.as_deref(), &patch, who))?;
                Ok(json::reply(&key))
            }
            Action::Attest => {
                let packages: Vec<Attested> = json::read(request).await?;
                block_in_place(|| channel.attest(&packages, who))?;
                Ok(json::reply(&packages.len()))
            }
            Action::Promote => self.promote(&json::read(request).await?),
            Action::Remove => {
                let planned_on = parameter(&request, "planned_on");
                let packages: Vec<String> = json::read(request).await?;
                Ok(json::reply(&block_in_place(|| {
                    channel.remove(&packages, planned_on.as_deref(), who)
                })?))
            }
            Action::Restore => {
                let RestoreRequest { packages, force } = json::read(request).await?;
                Ok(json::reply(&block_in_place(|| {
                    channel.restore(&packages, force, who)
                })?))
            }
            Action::Trash => Ok(json::reply(&block_in_place(|| channel.reader().trash())?)),
            Action::EmptyTrash => {
                let EmptyTrashRequest { before } = json::read(request).await?;
                Ok(json::reply(&block_in_place(|| {
                    channel.empty_trash(before, who)
                })?))
            }
            Action::History => self.history(),
            Action::Unknown => Err(Refusal::new(
                StatusCode::METHOD_NOT_ALLOWED,
                "use GET, HEAD or PUT",
            )),
        }
    }

    /// Whoever signs or prunes a channel must know all of it. A denied package stays refused.
    fn sees_unfiltered(&self, key: &str, request: &Request<RequestBody>) -> bool {
        request.headers().contains_key(UNFILTERED_HEADER)
            && !has_package_suffix(key)
            && self.caller.require_write(self.name).is_ok()
    }

    /// The policies of both channels must allow each package.
    fn admit(&self, source: &Hosted, packages: &[Planned]) -> Result<(), Refusal> {
        for filter in source.filter.iter().chain(&self.hosted.filter) {
            let reader = source.channel.reader();
            let entries = reader.entries_with_yanked()?;
            let listed =
                HashMap::<_, _>::from_iter(entries.iter().map(|entry| (&entry.key, entry)));
            let entry_of = |Planned { key, sha256 }: &Planned| {
                let entry = listed
                    .get(key)
                    .copied()
                    .filter(|entry| entry.sha256().as_ref() == Some(sha256));
                entry.ok_or_else(|| Error::Absent(key.clone()))
            };
            let wanted = packages
                .iter()
                .map(entry_of)
                .collect::<Result<Vec<_>, _>>()?;
            filter
                .policy
                .candidates(&reader, wanted)?
                .iter()
                .try_for_each(|candidate| filter.admit(candidate))?;
        }
        Ok(())
    }

    fn history(&self) -> Result<Response, Refusal> {
        let mut events = block_in_place(|| self.hosted.channel.reader().history())?;
        for event in &mut events {
            // Only an unlimited token sees what has no name that a channel could have.
            event
                .from
                .take_if(|from| !self.caller.sees(from.parse().ok().as_ref()));
        }
        Ok(json::reply(&events))
    }

    fn promote(&self, request: &PromoteRequest) -> Result<Response, Refusal> {
        let source = match self.channels.get(&request.from) {
            Some((name @ Some(_), Served::Own(source))) if self.caller.sees(name) => source,
            _ => return Err(Refusal::no_such_channel()),
        };
        let options = PublishOptions {
            who: self.who,
            force: request.force,
            from: Some(&request.from),
        };
        let outcomes = block_in_place(|| {
            self.admit(source, &request.packages)?;
            Ok::<_, Refusal>(self.hosted.channel.promote(
                &source.channel,
                &request.packages,
                options,
            )?)
        })?;
        Ok(json::reply(&outcomes))
    }
}

pub(crate) async fn answer_for_proxy(
    proxy: &Proxy,
    filter: Option<&Filter>,
    action: Action<'_>,
    request: &Request<RequestBody>,
) -> Result<Response, Refusal> {
    match action {
        Action::Download { key: "" } => Ok(pages::of_proxy()),
        Action::Download { key } => match filter {
            Some(filter) => {
                download::send_filtered(filter, Origin::Proxied(proxy), key, request).await
            }
            None => download::send_proxied(proxy, key, request).await,
        },
        Action::History | Action::Trash => Err(Refusal::not_found()),
        _ => Err(Refusal::new(
            StatusCode::METHOD_NOT_ALLOWED,
            "this channel is a proxy, and can only be read",
        )),
    }
}

/// A front page's links are relative, so without the slash they would lose the token or the channel.
pub(crate) fn with_slash(request: &Request<RequestBody>) -> Option<Response> {
    let path = request.uri().path();
    // Two slashes at the start would name another host.
    let location = format!("/{}/", path.trim_start_matches('/'));
    (!path.ends_with('/')).then(|| Redirect::temporary(&location).into_response())
}
