//! The code of the guide "Testing a service", which `build.rs` takes out of it.

include!(concat!(env!("OUT_DIR"), "/guide.rs"));

#[test]
fn the_timeline_in_the_guide_is_a_real_one() -> Result<(), Box<dyn Error>> {
    let (db, mock) = (database()?, proxy::block_on(MockServer::start()));
    let mail = Proxy::http("mail", &mock.uri())?;
    let found = Explorer::thorough().check_with_proxies(async |run| {
        set_up(&PgPool::connect(&db.url()).await?, &mock, run.backend()).await?;
        let (db, mail) = (db.clone(), mail.clone());
        run.supervise("billing", move |it| {
            serve(db.url_for(&it), mail.url_for(&it), it)
        });
        run.finish().await?;
        assert_eq!(mock.received_requests().await.unwrap().len(), 1);
        Ok(())
    });
    let guide = include_str!("../../../../docs/services.md").lines();
    let shown = Vec::from_iter(guide.filter(|line| line.starts_with("  01:00:")));
    assert_eq!(shown.len(), 5);
    crate::support::assert_mentions(found.unwrap_err(), &shown);
    Ok(())
}

#[test]
fn a_job_in_a_table_is_retried_an_hour_later() -> Result<(), Box<dyn Error>> {
    let db = database()?;
    proxy::block_on(async {
        let own = PgPool::connect(&db.url()).await?;
        let failed = sqlx::query("insert into invoices values ('A7', false, now() + '1 hour')");
        failed.execute(&own).await?;
        tokio::spawn(poll(db.url()));
        for (seconds, is_retried) in [(3_599, false), (32, true)] {
            tokio::time::sleep(Duration::from_secs(seconds)).await;
            let is_reminded = sqlx::query_scalar::<_, bool>("select is_reminded from invoices");
            assert_eq!(is_reminded.fetch_one(&own).await?, is_retried);
        }
        Ok(())
    })
}
