//! Publisher confirms of one channel. Acks gather while a batch of input is handled and leave
//! as one `multiple` ack, so a return can overtake them, as on RabbitMQ.

use crate::wire::Reply;

#[derive(Default)]
pub(crate) struct Confirms {
    published: u64,
    /// The ack that is waiting: its tag, and whether it stands for several.
    gathered: Option<(u64, bool)>,
    /// A confirm was lost. Any later `multiple` ack would cover it, so there are none.
    has_gap: bool,
}

impl Confirms {
    /// Numbers the next publish.
    pub(crate) fn next_tag(&mut self) -> u64 {
        self.published += 1;
        self.published
    }

    /// Gives the ack if it cannot wait for others.
    pub(crate) fn gather(&mut self, tag: u64) -> Option<Reply<'static>> {
        if self.has_gap {
            return Some(Reply::Ack {
                tag,
                multiple: false,
            });
        }
        self.gathered = Some((tag, self.gathered.is_some()));
        None
    }

    pub(crate) fn has_gap(&self) -> bool {
        self.has_gap
    }

    pub(crate) fn leave_gap(&mut self) {
        self.has_gap = true;
    }

    pub(crate) fn flush(&mut self) -> Option<Reply<'static>> {
        self.gathered
            .take()
            .map(|(tag, multiple)| Reply::Ack { tag, multiple })
    }
}
