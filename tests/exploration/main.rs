//! Fault exploration finds the usual mistakes, and passes their mended forms.

mod faults;
mod services;

use services::{Form, counter, relay, status};

#[tokio::test(flavor = "multi_thread")]
async fn a_counter_that_is_not_idempotent_is_caught_and_the_seed_replays_it() {
    let finding = counter(Form::Naive, 100, "").await.unwrap_err();
    let story = format!(
        "This can happen:
  - `charge` handled 7 from q.orders, but its ack was lost.
  - The connection was lost, and made again.
  - `charge` handled 7 from q.orders again.
  - `charge` handled 100 from q.orders.
It ends in [7, 7, 100], and with no fault in [7, 100].
To replay it, add `.seed({:?})`.",
        finding.seed()
    );
    assert_eq!(finding.to_string(), story);
    assert_eq!(
        counter(Form::Naive, 0, finding.seed())
            .await
            .unwrap_err()
            .to_string(),
        story
    );
}

#[tokio::test]
async fn a_write_and_then_a_send_with_no_outbox_is_caught() {
    let story = relay(Form::Naive, 100).await.unwrap_err().to_string();
    assert!(story.contains("but was cut off before it sent"), "{story}");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_handler_that_assumes_order_is_caught() {
    let story = status(Form::Naive, 100).await.unwrap_err().to_string();
    assert!(
        story.contains(r#"handled [1,"shipped"] from q.status, ahead of [1,"paid"]"#),
        "{story}"
    );
}

macro_rules! mended {
    ($($name:ident: $explore:expr;)*) => {
        mod mended {
            use super::*;
            $(#[tokio::test(flavor = "multi_thread")]
            async fn $name() {
                assert_eq!($explore(0).await.unwrap().complete, 1);
            })*
        }

        mod thousand {
            use super::*;
            $(#[tokio::test(flavor = "multi_thread")]
            #[ignore = "takes minutes"]
            async fn $name() {
                assert_eq!($explore(1000).await.unwrap().schedules, 1000);
            })*
        }
    };
}

mended! {
    a_counter_on_a_tx: |schedules| counter(Form::Mended, schedules, "");
    a_send_on_a_tx: |schedules| relay(Form::Mended, schedules);
    a_status_that_is_ordered_by_its_key: |schedules| status(Form::Mended, schedules);
}
