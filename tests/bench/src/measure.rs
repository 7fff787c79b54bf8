//! The message that every contender handles, and what is measured while it does.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{LazyLock, Mutex, OnceLock};
use std::time::{Duration, Instant};

use anyhow::Result;
use cpu_time::ProcessTime;
use serde::{Deserialize, Serialize};
use tokio::sync::Notify;

pub const QUEUE: &str = "bench";
pub const PREFETCH: u16 = 250;

#[derive(Debug, Serialize, Deserialize)]
pub struct Order {
    pub id: usize,
    /// Microseconds since this process first asked.
    pub sent: u64,
    pub customer: String,
    pub cents: u32,
    pub note: String,
}

impl Order {
    /// An order of about `size` bytes as JSON.
    pub fn new(id: usize, size: usize) -> Self {
        let note = "x".repeat(size.saturating_sub(76));
        Self {
            id,
            sent: micros(),
            customer: format!("customer-{:04}", id % 1000),
            cents: 1999,
            note,
        }
    }

    pub fn age(&self) -> Duration {
        Duration::from_micros(micros() - self.sent)
    }
}

fn micros() -> u64 {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    START.elapsed().as_micros() as u64
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Measurement {
    pub per_second: f64,
    /// The messages from one second after the first until two seconds after it.
    pub in_second_two: f64,
    pub cpu_micros: f64,
    pub p50_micros: f64,
    pub p99_micros: f64,
    /// From the start of the process until its first message is handled.
    pub first_millis: f64,
    pub peak_megabytes: f64,
    pub threads: f64,
}

impl Measurement {
    /// The memory and threads of this process.
    pub fn of_process() -> Result<Self> {
        let status = std::fs::read_to_string("/proc/self/status")?;
        let field = |name| -> Option<f64> {
            status
                .lines()
                .find_map(|line| line.strip_prefix(name))?
                .split_whitespace()
                .next()?
                .parse()
                .ok()
        };
        let (peak, threads) = field("VmHWM:")
            .zip(field("Threads:"))
            .ok_or(anyhow::anyhow!("no usage"))?;
        Ok(Self {
            peak_megabytes: peak * 1024.0 / 1e6,
            threads,
            ..Self::default()
        })
    }

    pub fn with_latencies(self, mut latencies: Vec<Duration>) -> Self {
        latencies.sort();
        let percentile = |n: usize| latencies[latencies.len() * n / 100].as_secs_f64() * 1e6;
        Self {
            p50_micros: percentile(50),
            p99_micros: percentile(99),
            ..self
        }
    }
}

pub struct Stopwatch(Instant, ProcessTime);

impl Stopwatch {
    pub fn start() -> Self {
        Self(Instant::now(), ProcessTime::now())
    }

    pub fn stop(&self, messages: usize) -> Result<Measurement> {
        let (per_second, cpu) = (
            messages as f64 / self.0.elapsed().as_secs_f64(),
            self.1.elapsed(),
        );
        let cpu_micros = cpu.as_secs_f64() * 1e6 / messages as f64;
        Ok(Measurement {
            per_second,
            cpu_micros,
            ..Measurement::of_process()?
        })
    }
}

/// Ticks off each message, and times from the first to the last. It ends only when all came.
pub struct Arrivals {
    seen: Vec<AtomicBool>,
    missing: AtomicUsize,
    stopwatch: OnceLock<Stopwatch>,
    result: Mutex<Option<Result<Measurement>>>,
    complete: Notify,
    /// Counts the messages of the second second, if that is wanted.
    second_two: Option<AtomicUsize>,
}

impl Arrivals {
    pub fn expect(count: usize) -> Self {
        let seen = (0..count).map(|_| AtomicBool::new(false)).collect();
        let (stopwatch, result, complete) = Default::default();
        Self {
            seen,
            missing: count.into(),
            stopwatch,
            result,
            complete,
            second_two: None,
        }
    }

    pub fn counting_second_two(self, on: bool) -> Self {
        let second_two = on.then(AtomicUsize::default);
        Self { second_two, ..self }
    }

    /// True for the message that completes the set.
    pub fn note(&self, index: usize) -> bool {
        let stopwatch = self.stopwatch.get_or_init(Stopwatch::start);
        if let Some(count) = &self.second_two {
            count.fetch_add(
                (stopwatch.0.elapsed().as_secs() == 1).into(),
                Ordering::Relaxed,
            );
        }
        let last = !self.seen[index].swap(true, Ordering::Relaxed)
            && self.missing.fetch_sub(1, Ordering::Relaxed) == 1;
        if last {
            *self.result.lock().unwrap() = Some(stopwatch.stop(self.seen.len()));
            self.complete.notify_one();
        }
        last
    }

    pub fn is_complete(&self) -> bool {
        self.missing.load(Ordering::Relaxed) == 0
    }

    pub async fn all(&self) -> Result<Measurement> {
        self.complete.notified().await;
        let result = self.result.lock().unwrap().take();
        let second_two = self
            .second_two
            .as_ref()
            .map(|count| count.load(Ordering::Relaxed));
        Ok(Measurement {
            in_second_two: second_two.unwrap_or(0) as f64,
            ..result.expect("it is set before the notification")?
        })
    }
}

/// Times each of `count` calls, one after another.
pub async fn one_at_a_time<F: Future<Output = Result<()>>>(
    count: usize,
    mut call: impl FnMut(usize) -> F,
) -> Result<Measurement> {
    let (stopwatch, mut latencies) = (Stopwatch::start(), Vec::new());
    for id in 0..count {
        let start = Instant::now();
        call(id).await?;
        latencies.push(start.elapsed());
    }
    Ok(stopwatch.stop(count)?.with_latencies(latencies))
}

/// Starts one send each millisecond, and collects the age of each message at its handler.
pub async fn paced<F: Future<Output = Result<()>> + Send + 'static>(
    count: usize,
    mut ages: tokio::sync::mpsc::UnboundedReceiver<Duration>,
    mut send: impl FnMut(usize) -> F,
) -> Result<Measurement> {
    let (stopwatch, mut sends) = (Stopwatch::start(), tokio::task::JoinSet::new());
    let mut millisecond = tokio::time::interval(Duration::from_millis(1));
    for id in 0..count {
        millisecond.tick().await;
        sends.spawn(send(id));
    }
    sends.join_all().await.into_iter().collect::<Result<()>>()?;
    let mut latencies = Vec::new();
    while latencies.len() < count {
        latencies.extend(ages.recv().await);
    }
    Ok(stopwatch.stop(count)?.with_latencies(latencies))
}
