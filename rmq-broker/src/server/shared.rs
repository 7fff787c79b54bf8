//! The engine behind one lock. Whoever takes the lock finds the engine at the present time, and
//! on leaving wakes the tasks that it has made work for.

use std::io;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::Poll;
use std::time::{Duration, Instant, SystemTime};

use slotmap::SecondaryMap;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Notify;

use crate::engine::{Config, ConnectionId, Engine, Time};

/// The longest that the clock task sleeps.
const LONGEST_SLEEP: Duration = Duration::from_secs(3600);
/// More than any deadline is away, and far from overflowing the clock.
const LONGEST_ADVANCE: Duration = Duration::from_secs(100 * 365 * 24 * 3600);

pub(crate) struct Shared {
    state: Mutex<State>,
    /// Here and not in its task, so that the port is free as soon as the broker is dropped.
    listener: Mutex<Option<TcpListener>>,
    deadline_moved: Notify,
}

pub(crate) struct State {
    pub(crate) engine: Engine,
    pub(super) black_hole: bool,
    pub(super) sockets: SecondaryMap<ConnectionId, Arc<Notify>>,
    /// Wakes the sockets that have lost their connection inside a black hole.
    pub(super) hole_lifted: Arc<Notify>,
    started: Instant,
    /// Broker time at `started`. Advancing moves it.
    origin: Time,
    /// When the clock task will wake, in broker time.
    alarm: Time,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Shared {
    pub(crate) fn new(config: Config, listener: TcpListener) -> Self {
        let origin = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        let state = State {
            engine: Engine::new(config, origin, fastrand::u64(..)),
            black_hole: false,
            sockets: SecondaryMap::new(),
            hole_lifted: Arc::default(),
            started: Instant::now(),
            origin,
            alarm: Time::MAX,
        };
        Self {
            state: Mutex::new(state),
            listener: Mutex::new(Some(listener)),
            deadline_moved: Notify::new(),
        }
    }

    pub(crate) fn with<T>(&self, action: impl FnOnce(&mut State) -> T) -> T {
        let state = &mut *lock(&self.state);
        state.engine.run_until(state.now());
        let result = action(state);
        for id in state.engine.woken() {
            if let Some(socket) = state.sockets.get(id) {
                socket.notify_one();
            }
        }
        if state
            .engine
            .next_deadline()
            .is_some_and(|at| at < state.alarm)
        {
            self.deadline_moved.notify_one();
        }
        result
    }

    pub(super) async fn deadline_moved(&self) {
        self.deadline_moved.notified().await;
    }

    pub(super) async fn accept(&self) -> io::Result<(TcpStream, SocketAddr)> {
        std::future::poll_fn(|context| match &*lock(&self.listener) {
            Some(listener) => listener.poll_accept(context),
            None => Poll::Pending,
        })
        .await
    }

    pub(crate) fn stop_listening(&self) {
        lock(&self.listener).take();
    }
}

impl State {
    fn now(&self) -> Time {
        self.origin + self.started.elapsed()
    }

    pub(crate) fn advance(&mut self, duration: Duration) {
        self.origin += duration.min(LONGEST_ADVANCE);
        self.engine.run_until(self.now());
        // The clock task's sleep was measured in the time before.
        self.alarm = Time::MAX;
    }

    pub(crate) fn until_next_deadline(&self) -> Option<Duration> {
        self.engine
            .next_deadline()
            .map(|at| at.saturating_sub(self.now()))
    }

    /// How long the clock task is to sleep.
    pub(super) fn set_alarm_clock(&mut self) -> Duration {
        self.alarm = self.engine.next_deadline().unwrap_or(Time::MAX);
        self.alarm.saturating_sub(self.now()).min(LONGEST_SLEEP)
    }

    pub(crate) fn set_black_hole(&mut self, on: bool) {
        self.black_hole = on;
        self.sockets.values().for_each(|socket| socket.notify_one());
        self.hole_lifted.notify_waiters();
    }
}
