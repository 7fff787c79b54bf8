//! Drives one socket: merges lapin's frames with rmq's, and deals out what comes back.

use std::collections::{HashMap, VecDeque};
use std::io;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex, OnceLock};
use std::task::Waker;
use std::time::{Duration, Instant};

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::sync::{Notify, watch};
use tokio_util::sync::CancellationToken;

use super::inbox::Inbox;
use super::{CallError, Event, Sink, Splitter};
use crate::support::sync::lock;
use crate::support::text::Printable;

const READ_SIZE: usize = 256 << 10;
/// Publishes wait while this much is unwritten, and a buffer that grew past twice that is let go.
pub(super) const BACKLOG: usize = 1 << 20;
const HEARTBEAT_FRAME: [u8; 8] = [8, 0, 0, 0, 0, 0, 0, 0xce];
/// lapin would take a connection that carries only content for a silent one.
const SIGN_OF_LIFE: Duration = Duration::from_millis(250);

/// RabbitMQ writes a few deliveries at a time, and waking for each few costs more than handling them.
/// So after this many at once for a wide window, or a few of as many KiB, the next are left to gather.
const STREAM: usize = 8;
const GATHER: Duration = Duration::from_millis(1);

/// A TCP stream, with or without TLS.
pub(super) trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

#[derive(Default)]
pub(super) struct Socket {
    /// Whole frames. Whoever adds to them checks under this lock that its channel is open.
    pub(super) unwritten: Mutex<Vec<u8>>,
    pub(super) has_unwritten: Notify,
    pub(super) has_room: Notify,
    pub(super) inboxes: Mutex<HashMap<u16, Arc<Inbox>>>,
    /// The frames that lapin has yet to read, and its thread if that waits.
    pub(super) control: Mutex<(VecDeque<u8>, Option<Waker>)>,
    /// Whether the broker has stopped reading, as it does under a memory or disk alarm.
    pub(super) blocked: watch::Sender<bool>,
    pub(super) dead: CancellationToken,
    /// Why it ended, unless this side ended it, and how many channels it then had.
    pub(super) cause: OnceLock<(io::ErrorKind, String, usize)>,
}

impl Socket {
    pub(super) async fn drive(self: Arc<Self>, stream: Box<dyn Stream>) {
        let (reader, writer) = tokio::io::split(stream);
        let error = tokio::select! {
            biased;
            () = self.dead.cancelled() => None,
            written = self.write(writer) => written.err(),
            read = self.read(reader) => read.err(),
        };
        if let Some(error) = error {
            self.note_cause(error.kind(), error.to_string());
        }
        self.dead.cancel();
        let why = self.why_dead();
        (lock(&self.inboxes).drain()).for_each(|(_, inbox)| inbox.close(why.clone()));
        self.pass_to_lapin(&[]);
    }

    pub(super) fn why_dead(&self) -> CallError {
        (self.cause.get()).map_or_else(CallError::lost, |(_, why, _)| CallError::Lost(why.clone()))
    }

    /// Takes one whole frame from lapin, or the protocol header.
    pub(super) fn send_control(&self, frame: &[u8]) {
        let mut unwritten = lock(&self.unwritten);
        if let [1, c0, c1, _, _, _, _, 0, 20, 0, 40, ..] = *frame {
            let why = CallError::Lost("the channel is closed".into());
            self.close_inbox(u16::from_be_bytes([c0, c1]), why);
        }
        unwritten.extend_from_slice(frame);
        self.has_unwritten.notify_one();
    }

    async fn write(&self, mut writer: impl AsyncWrite + Unpin) -> io::Result<()> {
        let mut writing = Vec::new();
        loop {
            self.has_unwritten.notified().await;
            std::mem::swap(&mut *lock(&self.unwritten), &mut writing);
            self.has_room.notify_waiters();
            writer.write_all(&writing).await?;
            writer.flush().await?;
            writing.clear();
            if lock(&self.unwritten).is_empty() {
                writing.shrink_to(2 * BACKLOG);
            }
        }
    }

    async fn read(&self, mut reader: impl AsyncRead + Unpin) -> io::Result<()> {
        let (mut splitter, mut unsplit) = (Splitter::default(), Vec::new());
        let mut dealer = Dealer {
            socket: self,
            current: None,
            events: VecDeque::new(),
            streamed: 0,
        };
        let mut last_sign = Instant::now();
        loop {
            unsplit.reserve(READ_SIZE.saturating_sub(unsplit.len()).max(READ_SIZE / 4));
            if reader.read_buf(&mut unsplit).await? == 0 {
                return Ok(());
            }
            let used = splitter.split(&unsplit, &mut dealer);
            dealer.hand_over();
            let is_behind = unsplit.len() > READ_SIZE / 4;
            unsplit.drain(..used?);
            if std::mem::take(&mut dealer.streamed) >= STREAM && !is_behind {
                tokio::time::sleep(GATHER).await;
            }
            if last_sign.elapsed() > SIGN_OF_LIFE && !lock(&self.inboxes).is_empty() {
                self.pass_to_lapin(&HEARTBEAT_FRAME);
                last_sign = Instant::now();
            }
        }
    }

    fn pass_to_lapin(&self, frame: &[u8]) {
        let (unread, waiting) = &mut *lock(&self.control);
        unread.extend(frame);
        waiting.take().into_iter().for_each(Waker::wake);
    }

    fn close_inbox(&self, channel: u16, why: CallError) {
        if let Some(inbox) = lock(&self.inboxes).remove(&channel) {
            inbox.close(why);
        }
    }

    fn note_cause(&self, kind: io::ErrorKind, why: String) {
        let _ = self.cause.set((kind, why, lock(&self.inboxes).len()));
    }
}

/// Gathers the events of one channel after another, to wake each reader once and not for each.
struct Dealer<'a> {
    socket: &'a Socket,
    current: Option<Run>,
    events: VecDeque<Event>,
    /// What this read had for wide windows, as [`STREAM`] counts it.
    streamed: usize,
}

struct Run {
    channel: u16,
    inbox: Option<Arc<Inbox>>,
    room: usize,
    bytes: usize,
}

impl Dealer<'_> {
    fn run(&mut self, channel: u16) -> &mut Run {
        if self
            .current
            .as_ref()
            .is_some_and(|run| run.channel != channel)
        {
            self.hand_over();
        }
        self.current.get_or_insert_with(|| {
            let inbox = lock(&self.socket.inboxes).get(&channel).cloned();
            Run {
                channel,
                room: inbox.as_ref().map_or(0, |inbox| inbox.room()),
                inbox,
                bytes: 0,
            }
        })
    }

    fn hand_over(&mut self) {
        match self
            .current
            .take()
            .and_then(|run| Some((run.inbox?, run.bytes)))
        {
            Some((inbox, bytes)) if !self.events.is_empty() => {
                if inbox.is_wide.load(Ordering::Relaxed) {
                    self.streamed += match self.events.len() {
                        1 => 1,
                        several => several.max(bytes >> 10),
                    };
                }
                inbox.add(&mut self.events, bytes);
            }
            _ => self.events.clear(),
        }
    }
}

impl Sink for Dealer<'_> {
    fn has_room(&mut self, channel: u16, _: usize) -> bool {
        let run = self.run(channel);
        run.bytes < run.room
    }

    fn event(&mut self, channel: u16, event: Event) {
        let run = self.run(channel);
        match &event {
            Event::Deliver(delivery) => {
                run.bytes += delivery.body.len() + delivery.properties.0.len()
            }
            Event::Shed(_) => run.room = 0,
            _ => {}
        }
        self.events.push_back(event);
    }

    fn control(&mut self, channel: u16, method: &[u8], frame: &[u8]) {
        self.hand_over();
        let socket = self.socket;
        let text = |from: usize| {
            let text = method
                .get(from)
                .and_then(|size| method[from + 1..].get(..(*size).into()));
            text.unwrap_or_default()
        };
        let printable = |text| Printable(&String::from_utf8_lossy(text)).to_string();
        match *method {
            [0, 20, 0, 11, ..] => drop(lock(&socket.inboxes).insert(channel, Arc::default())),
            [0, class @ (10 | 20), 0, id, high, low, ..]
                if (class, id) == (10, 50) || (class, id) == (20, 40) =>
            {
                let (code, why) = (u16::from_be_bytes([high, low]), printable(text(6)));
                match class {
                    10 => socket.note_cause(io::ErrorKind::ConnectionAborted, why),
                    _ => socket.close_inbox(channel, CallError::of_refusal(code, why)),
                }
                // RabbitMQ cuts this text in mid-character, which lapin cannot parse.
                let mut frame = frame.to_vec();
                if let Err(error) = str::from_utf8(text(6)) {
                    frame[14..][error.valid_up_to()..text(6).len()].fill(b'.');
                }
                return socket.pass_to_lapin(&frame);
            }
            // lapin would stop writing, heartbeats too.
            [0, 10, 0, 60, ..] => {
                tracing::warn!("the broker has blocked publishing: {}", printable(text(4)));
                return socket.blocked.send_modify(|blocked| *blocked = true);
            }
            [0, 10, 0, 61, ..] => {
                tracing::info!("the broker has unblocked publishing");
                return socket.blocked.send_modify(|blocked| *blocked = false);
            }
            _ => {}
        }
        socket.pass_to_lapin(frame);
    }
}
