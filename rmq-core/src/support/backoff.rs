//! Growing, jittered pauses between attempts at something that must eventually work.

use std::time::Duration;

const FIRST: Duration = Duration::from_millis(50);
const LONGEST: Duration = Duration::from_secs(3);

pub(crate) struct Backoff {
    ceiling: Duration,
}

impl Backoff {
    pub(crate) fn new() -> Self {
        Self { ceiling: FIRST }
    }

    /// Sleeps for between half and all of a ceiling that doubles each time.
    pub(crate) async fn pause(&mut self) {
        let pause = self.ceiling.mul_f64(0.5 + fastrand::f64() / 2.0);
        self.ceiling = LONGEST.min(self.ceiling * 2);
        tokio::time::sleep(pause).await;
    }
}
