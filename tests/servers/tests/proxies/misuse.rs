//! Each of these gives a clear error, and never a hang or a verdict on the code under test.

use membroker::Error;
use membroker::explore::{Explorer, Run};
use membroker::proxy::{self, Proxy};
use url::Url;

use crate::drivers::Driver;
use crate::node::Node;
use crate::support::*;

async fn queries(run: Run, db: &Proxy, driver: Driver) -> Outcome {
    let db = db.clone();
    run.supervise("p", move |process| {
        let url = db.url_for(&process);
        async move {
            driver
                .connect(&url)
                .await?
                .text("select 'x'")
                .await
                .map(drop)
        }
    })
    .await;
    Ok(())
}

#[test]
fn each_way_to_send_a_password_works_and_a_wrong_one_fails_at_once_and_is_not_shown() {
    for method in ["scram-sha-256", "md5", "password"] {
        let node = Node::start(method);
        let error = Proxy::postgres("db", &node.url_with("hunter2")).unwrap_err();
        assert!(
            matches!(error, Error::Invalid(_)) && !format!("{error} {error:?}").contains("hunter2")
        );
        assert_mentions(
            error,
            &[
                "the proxy `db` cannot log in",
                "password authentication failed",
            ],
        );
        let db = Proxy::postgres("db", &node.url()).unwrap();
        for driver in Driver::BOTH {
            let user = proxy::block_on(async {
                driver
                    .connect(&db.url())
                    .await?
                    .text("select user::text")
                    .await
            });
            assert_eq!(user.unwrap(), "app");
        }
    }
}

#[test]
fn a_missing_database_or_server_fails_at_once() {
    let mut url = server_url();
    url.set_path("no_such");
    assert_mentions(
        Proxy::postgres("db", url.as_str()).unwrap_err(),
        &["database \"no_such\" does not exist"],
    );

    let unused = tokio::net::TcpSocket::new_v4().unwrap();
    unused.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let address = unused.local_addr().unwrap();
    let error = Proxy::postgres("db", &format!("postgres://app@{address}")).unwrap_err();
    assert!(error.is_transient());
    assert_mentions(error, &[&address.to_string(), "refused"]);
}

#[test]
fn a_url_or_a_name_that_cannot_work_is_refused_with_the_cure_and_without_the_password() {
    for (made, problem) in [
        (
            Proxy::postgres("db", "postgres://a:hunter2@localhost/b?sslmode=require"),
            "Take `sslmode=require` out",
        ),
        (
            Proxy::postgres("db", "postgres://a:hunter2@localhost/b?sslmode=verify-full"),
            "demands TLS",
        ),
        (
            Proxy::postgres(
                "db",
                "postgres://a:hunter2@localhost/b?channel_binding=require",
            ),
            "demands TLS",
        ),
        (
            Proxy::postgres("db", "postgres:///b?host=/run/postgresql&password=hunter2"),
            "Unix socket",
        ),
        (
            Proxy::postgres("db", "postgres://a:hunter2@localhost:x/b"),
            "malformed: invalid port",
        ),
        (
            Proxy::postgres("db", "mysql://a:hunter2@localhost/b"),
            "must start with `postgres://`",
        ),
        (
            Proxy::postgres("db", "host=localhost password='hunter2"),
            "a list of `key=value`",
        ),
        (
            Proxy::postgres("db", "postgres://a:12/hunter2@localhost/b"),
            "`%2F`",
        ),
        (
            Proxy::postgres("db", "postgres://localhost/b?password=hunter2#1"),
            "`%23`",
        ),
        (
            Proxy::postgres(
                "db",
                "host=127.0.0.1,127.0.0.2 password=hunter2 target_session_attrs=standby",
            ),
            "`target_session_attrs`",
        ),
        (
            Proxy::http("api", "127.0.0.1:80"),
            "must start with `http://`",
        ),
        (
            Proxy::http("api", "https://a:hunter2@localhost"),
            "Use a mock on `http://`",
        ),
        (
            Proxy::http("api", "localhost:80"),
            "must start with `http://`",
        ),
        (Proxy::http("a/b", "http://localhost"), "have a `/`"),
    ] {
        let error = made.unwrap_err().to_string();
        assert!(
            error.contains(problem) && !error.contains("hunter2"),
            "{error}"
        );
    }
}

#[test]
fn a_server_that_is_killed_or_stopped_in_mid_search_panics_the_test() {
    for (driver, signal) in Driver::BOTH.into_iter().zip(["KILL", "INT"]) {
        let mut node = Node::start("scram-sha-256");
        let (db, mut runs) = (Proxy::postgres("db", &node.url()).unwrap(), 0);
        let message = panic_of(|| {
            Explorer::thorough().check_with_proxies(async |run| {
                let mut own = driver.connect(&db.url()).await?;
                runs += 1;
                if runs == 5 {
                    node.end(signal);
                    // The sessions outlive a kill for a moment.
                    own.run("select pg_sleep(20)").await?;
                }
                queries(run, &db, driver).await
            })
        });
        assert_eq!(runs, 5);
        assert_mentions(
            message,
            &[
                "behind the proxy `db` has broken",
                "nothing about the code under test",
            ],
        );
    }
}

#[test]
fn a_database_that_is_dropped_between_two_runs_panics_the_test() {
    for driver in Driver::BOTH {
        let database = Database::new();
        let (db, mut database) = (database.proxy(), Some(database));
        let message = panic_of(|| {
            Explorer::thorough().check_with_proxies(async |run| {
                queries(run, &db, driver).await?;
                let database = database.take();
                std::thread::spawn(|| drop(database)).join().unwrap();
                Ok(())
            })
        });
        assert_mentions(message, &["has broken", "does not exist"]);
    }
}

#[test]
fn a_client_that_has_the_url_of_another_kind_of_proxy_panics_the_test() {
    with_each_driver(|driver, db| {
        let api = Proxy::http("api", &format!("http://{}", server_url().authority()))?;
        let message = panic_of(|| {
            Explorer::thorough().check_with_proxies(async |run| {
                spawn(&run, &api, move |url, _| async move {
                    let port = url.parse::<Url>().unwrap().port().unwrap();
                    driver
                        .connect(&format!("postgres://app@127.0.0.1:{port}"))
                        .await
                        .map(drop)
                })
                .await;
                Ok(())
            })
        });
        assert_mentions(
            message,
            &[
                "proxy `api` sent something that is not HTTP/1",
                "the right proxy",
            ],
        );

        let get = async {
            let port = db.url().parse::<Url>().unwrap().port().unwrap();
            reqwest::get(format!("http://127.0.0.1:{port}")).await
        };
        assert_mentions(
            panic_of(|| proxy::block_on(get)),
            &["not PostgreSQL's protocol: it starts with `GET `"],
        );
        Ok(())
    });
}

#[test]
fn a_service_with_the_wrong_url_fails_the_search() {
    with_each_driver(|driver, db| {
        for fails_too in [false, true] {
            let found = Explorer::thorough().check_with_proxies(async |run| {
                let url = db.url();
                run.spawn("p", move |process| {
                    let url = url.clone();
                    async move {
                        process.step("start").await;
                        driver.connect(&url).await?.run("select").await
                    }
                })
                .await;
                if fails_too {
                    Err("it is wrong".into())
                } else {
                    Ok(())
                }
            });
            assert_mentions(
                found.unwrap_err(),
                &["No request came through", "url_for(&process)"],
            );
        }
        Ok(())
    });
}

#[test]
fn a_service_whose_only_query_cannot_be_prepared_is_shown_its_error_and_not_blamed_for_its_url() {
    with_each_driver(|driver, db| {
        for fails_too in [false, true] {
            let found = Explorer::thorough().check_with_proxies(async |run| {
                let db = db.clone();
                run.supervise("p", move |process| {
                    let url = db.url_for(&process);
                    async move {
                        let mut connection = driver.connect(&url).await?;
                        connection.text("select missing from rows").await.map(drop)
                    }
                });
                run.finish().await?;
                (!fails_too).then_some(()).ok_or("it is wrong".into())
            });
            let report = found.unwrap_err().to_string();
            assert!(!report.contains("url_for(&process)"), "{report}");
            let (_, last_failure) = report.split_once("Its last error was:").expect(&report);
            assert_mentions(last_failure, &["column \"missing\" does not exist"]);
        }
        Ok(())
    });
}

#[test]
fn a_scenario_that_leaves_its_work_done_for_the_next_run_is_refused() {
    with_each_driver(|driver, db| {
        let found = Explorer::thorough().check_with_proxies(async |run| {
            spawn(&run, db, move |url, _| async move {
                let mut connection = driver.connect(&url).await?;
                let count = connection.text("select count(*)::text from rows").await;
                if count.is_ok_and(|count| count == "0") {
                    let _may_fail = connection.run("insert into rows (n) values (1)").await;
                }
                Ok(())
            })
            .await;
            Ok(())
        });
        assert_mentions(
            found.unwrap_err(),
            &["`db/insert into rows (n) values (?)`", "reset its tables"],
        );
        Ok(())
    });
}

#[test]
fn a_proxy_outside_its_runtime_and_its_runtime_inside_another_panic_with_the_cure() {
    let api = Proxy::http("api", "http://127.0.0.1").unwrap();
    assert_mentions(
        panic_of(|| api.url()),
        &["only inside `proxy::block_on` or `check_with_proxies`"],
    );

    let tokio = tokio::runtime::Builder::new_current_thread()
        .build()
        .unwrap();
    let nested = [
        panic_of(|| tokio.block_on(async { proxy::block_on(async {}) })),
        panic_of(|| {
            tokio.block_on(async { Explorer::thorough().check_with_proxies(async |_| Ok(())) })
        }),
    ];
    nested
        .iter()
        .for_each(|message| assert_mentions(message, &["from a plain `#[test]`"]));

    let found = futures::executor::block_on(Explorer::thorough().check(async |run| {
        spawn(&run, &api, |_, _| async { Ok(()) }).await;
        Ok(())
    }));
    assert_mentions(
        found.unwrap_err(),
        &["only inside `check_with_proxies`", "in place of `check`"],
    );
}

#[test]
fn a_report_shows_the_cause_behind_a_drivers_error() {
    let database = Database::new();
    let db = database.proxy();
    let found = Explorer::thorough().check_with_proxies(async |_| {
        let own = crate::drivers::tokio_postgres(&db.url()).await?;
        Ok(own.batch_execute("select from missing").await?)
    });
    assert_mentions(
        found.unwrap_err(),
        &["db error: ERROR: relation \"missing\" does not exist"],
    );
}

#[test]
fn a_proxy_that_no_mishap_can_reach_is_named_on_standard_error() {
    const NAME: &str = "misuse::a_proxy_that_no_mishap_can_reach_is_named_on_standard_error";
    if std::env::var_os("IS_THE_CHILD").is_none() {
        let mut child = std::process::Command::new(std::env::current_exe().unwrap());
        let output = child
            .args(["--exact", NAME])
            .env("IS_THE_CHILD", "")
            .output()
            .unwrap();
        let printed = String::from_utf8(output.stderr).unwrap();
        assert!(
            output.status.success() && !printed.contains("`db`"),
            "{printed}"
        );
        return assert_mentions(printed, &["the proxy `replica` came through `url()`"]);
    }
    let database = Database::new();
    let (db, replica) = (
        database.proxy(),
        Proxy::postgres("replica", database.url.as_str()).unwrap(),
    );
    let summary = Explorer::thorough()
        .max_mishaps(0)
        .check_with_proxies(async |run| {
            for proxy in [&db, &replica] {
                Driver::Sqlx
                    .connect(&proxy.url())
                    .await?
                    .run("select")
                    .await?;
            }
            queries(run, &db, Driver::Sqlx).await
        });
    summary.unwrap();
}
