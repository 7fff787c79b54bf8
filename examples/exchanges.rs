//! The four types of exchange: fanout, topic, direct and headers.

use chrono::NaiveDate;
use rmq_core::prelude::*;
use serde::{Deserialize, Serialize};
use tracing::info;

/// Travels as `{"employee_id":"E-17","name":"김민준","birth_date":"1990-03-05"}`.
#[derive(Debug, Serialize, Deserialize)]
struct Employee {
    #[serde(rename = "employee_id")]
    id: String,
    name: String,
    #[serde(rename = "birth_date", with = "rmq_core::jackson::local_date")]
    born: NaiveDate,
}

#[scheduled(fixed_rate = "5s")]
async fn publish(rabbit: RabbitTemplate) -> HandlerResult {
    let employee = Employee {
        id: "E-17".into(),
        name: "김민준".into(),
        born: "1990-03-05".parse()?,
    };
    rabbit.convert_and_send(("x.hr", ""), &employee).await?;

    rabbit
        .convert_and_send(("x.news", "tech.rust"), "A new edition is out")
        .await?;
    rabbit
        .convert_and_send(("x.news", "뉴스.서울.날씨"), "내일은 맑겠습니다")
        .await?;

    rabbit
        .convert_and_send(("x.pictures", "png"), "logo.png")
        .await?;

    let report = rabbit.convert_and_send(("x.documents", ""), "q3.pdf");
    report
        .header("format", "pdf")
        .header("kind", "report")
        .await?;
    rabbit
        .convert_and_send(("x.documents", ""), "map.pdf")
        .header("format", "pdf")
        .await?;
    Ok(())
}

// Fanout: every bound queue gets a copy.
#[listener(queue = "q.hr.accounting", exchange = "x.hr", exchange_type = "fanout")]
async fn accounting(employee: Employee) {
    info!("fanout:  accounting pays {employee:?}");
}

#[listener(queue = "q.hr.marketing", exchange = "x.hr", exchange_type = "fanout")]
async fn marketing(employee: Employee) {
    info!(
        "fanout:  marketing greets {} every {}",
        employee.name,
        employee.born.format("%B %-d")
    );
}

// Topic, the default: `*` stands for one word, and `#` for any number.
#[listener(queue = "q.news.desk", exchange = "x.news", key = ["tech.*", "뉴스.#"])]
async fn news(headline: String, envelope: Envelope) {
    info!("topic:   {}: {headline}", envelope.routing_key());
}

// Direct: the key must be equal.
#[listener(queue = "q.pictures.raster", exchange = "x.pictures", exchange_type = "direct", key = ["jpg", "png"])]
async fn raster(file: String) {
    info!("direct:  raster image {file}");
}

// Headers: all must match, or any one.
#[listener(
    queue = "q.documents.reports",
    exchange = "x.documents",
    headers(all, format = "pdf", kind = "report")
)]
async fn reports(file: String) {
    info!("headers: {file} is a PDF and a report");
}

#[listener(
    queue = "q.documents.archive",
    exchange = "x.documents",
    headers(any, format = "pdf", kind = "report")
)]
async fn archive(file: String) {
    info!("headers: {file} is a PDF or a report");
}

pub fn app() -> App {
    App::new()
        .set_default("rmq.url", "embedded")
        .register(components!())
}

#[tokio::main]
async fn main() -> Result<(), rmq_core::Error> {
    app().run().await
}
