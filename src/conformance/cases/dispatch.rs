use crate::conformance::probe::Probe;
use crate::conformance::stop::Checked;

pub const RULE: &str = "A consumer with room is given messages even if it is not polling. \
    Consumers are served in turn, and one that is new, was just served or has just regained room \
    goes last.";

pub async fn a_consumer_is_served_without_polling(probe: &Probe<'_>) -> Checked {
    let queue = probe.queue(&["a", "b", "c"]).await?;
    let mut unpolled = probe.consume(&queue, 2).await?;
    probe.pause().await;
    let _c = probe
        .receives(&mut probe.consume(&queue, 2).await?, ["c"])
        .await?;
    probe.receives(&mut unpolled, ["a", "b"]).await.map(drop)
}

pub async fn consumers_take_turns(probe: &Probe<'_>) -> Checked {
    let queue = probe.queue(&[]).await?;
    let mut first = probe.consume(&queue, 1).await?;
    let mut second = probe.consume(&queue, 3).await?;
    let mut third = probe.consume(&queue, 5).await?;
    probe
        .publish(&queue, &["0", "1", "2", "3", "4", "5", "6", "7", "8"])
        .await?;
    let _first = probe.receives(&mut first, ["0"]).await?;
    let _second = probe.receives(&mut second, ["1", "3", "5"]).await?;
    probe
        .receives(&mut third, ["2", "4", "6", "7", "8"])
        .await
        .map(drop)
}

pub async fn a_consumer_that_regains_room_goes_last(probe: &Probe<'_>) -> Checked {
    let queue = probe.queue(&["a"]).await?;
    let mut first = probe.consume(&queue, 1).await?;
    let [a] = probe.receives(&mut first, ["a"]).await?;
    let mut second = probe.consume(&queue, 2).await?;
    // RabbitMQ takes a full consumer out of the line only when a message has to pass it by.
    probe.publish(&queue, &["b"]).await?;
    let _b = probe.receives(&mut second, ["b"]).await?;

    probe.ok("ack", a.ack()).await?;
    probe.pause().await;
    probe.publish(&queue, &["c", "d"]).await?;
    let _d = probe.receives(&mut first, ["d"]).await?;
    probe.receives(&mut second, ["c"]).await.map(drop)
}
