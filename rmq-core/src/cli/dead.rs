//! `rmq dead`: list, show, export, replay and purge.

use std::cell::Cell;
use std::io::{self, IsTerminal};
use std::num::{NonZeroU32, NonZeroU64};

use serde_json::json;
use tokio_util::sync::CancellationToken;

use super::arguments::{Choice, Dead};
use super::describe::{self, Record, counted};
use super::failure::{Exit, Failure};
use super::output::{self, note, print, print_json};
use crate::admin::DeadLetter;
use crate::admin::named::{Body, Key, Named};
use crate::admin::report::{Facts, Filter, Survey};
use crate::admin::sweep::{Action, Progress, Renewal, Sweep, Watch};
use crate::client::Client;
use crate::support::text::Printable;
use crate::topology::dead_queue_name;

const SHOWN: u64 = 10;
/// Another program's dead queue may have any delivery limit.
const FOREIGN: Renewal = Renewal {
    after_looks: 1,
    up_to: u64::MAX,
};

pub(super) async fn run(client: &Client, command: Dead, json: bool) -> Result<(), Failure> {
    let (Dead::List(choice)
    | Dead::Show(choice)
    | Dead::Export(choice)
    | Dead::Replay { choice, .. }
    | Dead::Purge { choice, .. }) = &command;
    let mut letters = Letters::new(client, choice, json);
    if let Dead::Replay {
        from: Some(file), ..
    } = &command
    {
        let named = super::edited::read(file)?;
        (letters.in_file, letters.named) = (Some(named.count), Some(named).into());
    }
    match command {
        Dead::List(_) => letters.list("").await,
        Dead::Show(_) => letters.show().await,
        Dead::Export(_) => letters.print_each(true).await.1,
        Dead::Replay { dry_run: true, .. } => letters.list("Would replay ").await,
        Dead::Purge { dry_run: true, .. } => letters.list("Would delete ").await,
        Dead::Replay { rate, .. } => letters.replay(rate).await,
        Dead::Purge { yes, .. } => letters.purge(yes).await,
    }
}

/// The letters that the arguments chose.
struct Letters<'a> {
    client: &'a Client,
    queue: &'a str,
    dead_queue: String,
    filter: Filter,
    /// Those of `--from`, or those agreed to, until the sweep takes them.
    named: Cell<Option<Named>>,
    /// How many `--from` names.
    in_file: Option<u64>,
    limit: Option<u64>,
    json: bool,
    interrupted: CancellationToken,
}

/// What was done is reported whether or not all went well.
type Swept = (Progress, Result<(), Failure>);

impl<'a> Letters<'a> {
    fn new(client: &'a Client, choice: &'a Choice, json: bool) -> Self {
        Self {
            client,
            queue: choice.work_queue(),
            dead_queue: (choice.dead_queue.clone())
                .unwrap_or_else(|| dead_queue_name(choice.work_queue())),
            filter: choice.filter(),
            limit: choice.limit.map(NonZeroU64::get),
            named: Cell::default(),
            in_file: None,
            json,
            interrupted: super::on_interrupt(),
        }
    }

    fn watch(&self) -> Watch {
        Watch::until(self.interrupted.child_token())
    }

    /// With a `verb`, it shows a progress bar.
    async fn sweep(&self, action: Action<'_>, watch: &Watch, verb: Option<&str>) -> Swept {
        let filter = &self.filter;
        let wanted = |letter: &DeadLetter| filter.matches(letter);
        let sweep = Sweep {
            dead_queue: self.dead_queue.clone(),
            named: self.named.take(),
            limit: self.limit,
            renewal: (self.dead_queue != dead_queue_name(self.queue)).then_some(FOREIGN),
            ..Sweep::new(self.client, self.queue, &wanted, watch)
        };
        let result = match verb {
            Some(verb) => output::with_bar(verb, watch, sweep.run(action)).await,
            None => sweep.run(action).await,
        };
        let progress = watch.progress();
        let result = result.map_err(Failure::from).and_then(|()| {
            if let Some(absent @ 1..) = self.in_file.map(|named| named - progress.done)
                && (filter, self.limit) == (&Filter::default(), None)
                && !self.interrupted.is_cancelled()
            {
                let (absent, queue) = (counted(absent, "letter"), Printable(&self.dead_queue));
                note(&format!(
                    "Not in {queue}, or no longer: {absent} of the file"
                ));
            }
            if self.interrupted.is_cancelled() {
                Err(Failure::new(Exit::Interrupted, "interrupted"))
            } else if progress.done == 0 && self.filter != Filter::default() {
                let all = counted(progress.total, "letter");
                let text = format!("no match among the {all} in {}", self.dead_queue);
                Err(Failure::new(Exit::NoMatch, text))
            } else {
                Ok(())
            }
        });
        (progress, result)
    }

    async fn survey(&self, mut each: impl FnMut(&DeadLetter) + Send) -> (Survey, Swept) {
        let mut survey = Survey::default();
        let mut count = |letter: &DeadLetter| {
            each(letter);
            survey.add(letter);
        };
        let (look, watch) = (Action::Look(&mut count), self.watch());
        let swept = self.sweep(look, &watch, Some("Reading")).await;
        (survey, swept)
    }

    /// As in `3 of 40 letters in q.orders.dead`.
    fn share(&self, Progress { done, total, .. }: Progress) -> String {
        let (all, queue) = (counted(total, "letter"), Printable(&self.dead_queue));
        match done == total {
            true => format!("{all} in {queue}"),
            false => format!("{done} of {all} in {queue}"),
        }
    }

    async fn list(&self, lead: &str) -> Result<(), Failure> {
        let (survey, (progress, result)) = self.survey(|_| ()).await;
        if result.is_err() && progress.done == 0 {
            return result;
        }
        if self.json {
            print_json(&json!({
                "queue": self.dead_queue,
                "total": progress.total,
                "read": progress.read,
                "matched": progress.done,
                "groups": survey.groups(),
                "ungrouped": survey.ungrouped,
            }))?;
        } else {
            print(&format!("{lead}{}", self.share(progress)))?;
            if progress.done > 0 {
                print(&format!("\n{}", describe::groups(&survey)))?;
            }
        }
        result
    }

    async fn show(&mut self) -> Result<(), Failure> {
        let limit = *self.limit.get_or_insert(SHOWN);
        let (progress, result) = self.print_each(self.json).await;
        if result.is_ok() && !self.json {
            let cut = progress.done == limit && limit < progress.total;
            let more = if cut { "; raise --limit for more" } else { "" };
            note(&format!("Showed {}{more}", self.share(progress)));
        }
        result
    }

    async fn print_each(&self, json: bool) -> Swept {
        let (watch, mut written) = (self.watch(), Ok(()));
        let mut write = |letter: &DeadLetter| {
            if written.is_ok() {
                written = match json {
                    true => print_json(&Record::new(Facts::of(letter), letter.message())),
                    false => print(&describe::letter(letter)),
                };
            }
            if written.is_err() {
                watch.stop.cancel();
            }
        };
        // A bar and the letters would write over each other.
        let verb = (!io::stdout().is_terminal()).then_some("Reading");
        let (progress, result) = self.sweep(Action::Look(&mut write), &watch, verb).await;
        (progress, written.and(result))
    }

    async fn replay(&self, rate: Option<NonZeroU32>) -> Result<(), Failure> {
        let (replay, watch) = (Action::Replay(rate), self.watch());
        let swept = self.sweep(replay, &watch, Some("Replaying")).await;
        self.conclude("Replayed", "replayed", swept)
    }

    async fn purge(&self, yes: bool) -> Result<(), Failure> {
        if !yes {
            self.named.set(Some(self.confirm_purge().await?));
        }
        let watch = self.watch();
        let swept = self.sweep(Action::Purge, &watch, Some("Deleting")).await;
        self.conclude("Deleted", "deleted", swept)
    }

    /// Gives the letters that were agreed to, so that no others are deleted.
    async fn confirm_purge(&self) -> Result<Named, Failure> {
        if !io::stdin().is_terminal() {
            let text = "purge asks first, and standard input is not a terminal; add --yes";
            return Err(Failure::new(Exit::Usage, text));
        }
        let mut shown = Named::default();
        let name = |letter: &DeadLetter| shown.add(Key::of(letter), Body::Unchanged);
        let (survey, (progress, result)) = self.survey(name).await;
        result?;
        if progress.done == 0 {
            return Ok(shown);
        }
        describe::groups(&survey).lines().for_each(note);
        note("");
        note(&format!("Delete {} for good? [y/N]", self.share(progress)));
        let (sender, answer) = tokio::sync::oneshot::channel();
        // The runtime would wait for a blocking task of its own, even after Ctrl-C.
        std::thread::spawn(move || sender.send(io::stdin().lines().next()));
        match self.interrupted.run_until_cancelled(answer).await {
            Some(Ok(Some(Ok(line)))) if matches!(&*line.trim().to_lowercase(), "y" | "yes") => {
                Ok(shown)
            }
            Some(_) => Err(Failure::new(Exit::Failed, "nothing was deleted")),
            None => Err(Failure::new(Exit::Interrupted, "nothing was deleted")),
        }
    }

    fn conclude(&self, verb: &str, field: &str, (progress, result): Swept) -> Result<(), Failure> {
        if result.is_err() && progress.done == 0 {
            return result;
        }
        let printed = match self.json {
            true => print_json(&json!({
                "queue": self.dead_queue,
                "total": progress.total,
                "read": progress.read,
                field: progress.done,
            })),
            false => print(&format!("{verb} {}", self.share(progress))),
        };
        result.and(printed)
    }
}
