// What the pointer or the keyboard aims at stays where it is on the screen.

const assert = require("node:assert/strict");
const { button, elsewhere, enqueue, refresh, row, see, test } = require("./support.cjs");

async function assertKeepsStill(target, change) {
  const before = (await target.boundingBox()).y;
  await change();
  const after = (await target.boundingBox()).y;
  assert.ok(Math.abs(after - before) <= 1, `it moved from ${before} to ${after}`);
}

test("a search result keeps still while it has the keyboard's focus", async (page) => {
  await enqueue("tabbed", "parcel: first");
  await page.goto("/search?q=parcel");
  await page.locator(".crumbs a").focus();
  await page.keyboard.press("Tab");
  await assertKeepsStill(row("parcel: first"), async () => {
    for (let count = 0; count < 3; count++) await enqueue("tabbed", "parcel: later");
    // A queue of this name is listed above the jobs.
    await enqueue("parcels", "");
    await refresh();
    await see("parcels", "#queues");
  });
  await button("Held").waitFor();

  await page.keyboard.press("/");
  await refresh();
  assert.equal(await row("parcel: later").count(), 3);
});

test("a row keeps still under the pointer when a warning comes or goes above it", async (page) => {
  await page.setViewportSize({ width: 1200, height: 900 });
  await enqueue("warned", "aimed at", { delay: "60d" });
  const post = async (path) => {
    const [address] = (await elsewhere.read("/")).match(new RegExp(`${path}[^"]*`));
    await elsewhere.post(address.replaceAll("&amp;", "&"));
    await refresh();
  };
  // An outage hides the queue's warning, and puts a banner at the top.
  for (const steps of [
    ["/start-outage", "/end-outage"],
    ["/end-outage", "/start-outage", "/end-outage"],
  ]) {
    if (steps[0] === "/end-outage") await post("/start-outage");
    await page.goto("/queue?name=warned&show=scheduled");
    await button("Skip to it").hover();
    try {
      for (const step of steps) {
        await assertKeepsStill(row("aimed at"), () => post(step));
        assert.equal(await page.locator("#troubles").count(), step === "/end-outage" ? 1 : 0);
      }
    } finally {
      if ((await elsewhere.read("/")).includes("/end-outage")) await post("/end-outage");
    }
  }
});
