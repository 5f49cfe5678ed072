// One gesture is one action, and the page takes no other until that is done.

const assert = require("node:assert/strict");
const { button, pause, press, refresh, row, see, test, until } = require("./support.cjs");
const { deadLetter, elsewhere, enqueue, shop } = require("./support.cjs");

async function endAnyOutage() {
  const [address] = (await elsewhere.read("/")).match(/\/end-outage[^"]*/) ?? [];
  if (address) await elsewhere.post(address.replaceAll("&amp;", "&"));
}

for (const [name, path, action] of [
  [/^Skip ahead/, "/", "/skip"],
  ["Redrive all", "/queue?name=orders&show=dead", "/redrive"],
  ["Start outage", "/", "/start-outage"],
]) {
  test(`a double click sends ${action} once, however slow its second half`, async (page, context) => {
    context.after(endAnyOutage);
    await enqueue("twice", "", { delay: "1h" });
    await enqueue("twice", "", { delay: "2h" });
    await deadLetter("orders", "dies again");
    await page.goto(path);
    await pause();
    const target = button(name);
    await target.click({ trial: true });
    const { x, y } = await target.boundingBox();
    await page.mouse.click(x + 9, y + 9);
    await page.locator("#toast p:not(:empty)").first().waitFor();
    await until(async () => (await page.locator("[data-post][aria-disabled=true]").count()) === 0);
    await page.mouse.down({ clickCount: 2 });
    await page.mouse.up({ clickCount: 2 });
    if (action !== "/redrive") await see("A double click counts as one");
    await refresh();
    assert.deepEqual(page.posts, [action]);
  });
}

test("holding Ctrl+Enter down enqueues one job", async (page) => {
  await enqueue("held", "");
  await page.goto("/queue?name=held");
  await press("Enqueue");
  await page.fill("#payload", "1");
  await page.keyboard.down("Control");
  for (let repeat = 0; repeat < 3; repeat++) await page.keyboard.down("Enter");
  await see("Enqueued a job on held.");
  await page.keyboard.up("Control");
  for (let repeat = 0; repeat < 3; repeat++) await page.keyboard.down("Enter");
  await refresh();
  assert.deepEqual(page.posts, ["/enqueue"]);
  assert.equal(await page.locator("dialog[open]").count(), 0);
});

test("while the program is stopped, a click waits visibly and no other is taken", async (page) => {
  for (const delay of ["1h", "9d"]) await enqueue("stopped", `wait ${delay}`, { delay });
  await page.goto("/queue?name=stopped&show=scheduled");
  await pause();
  await shop.whileStopped(async () => {
    await press("Skip to it", row("wait 1h"));
    await see("Waiting for the program");
    for (const other of [button("Skip to it", row("wait 9d")), button("Start outage")]) {
      assert.ok(await other.isDisabled());
      await other.click({ force: true });
    }
  });
  await see("Skipped ahead by");
  assert.deepEqual(page.posts, ["/skip"]);
  assert.equal(await page.getByText("Waiting for the program").count(), 0);
});

test("while the program is stopped, a form that was sent cannot be changed", async (page) => {
  await enqueue("frozen", "");
  await page.goto("/queue?name=frozen");
  await press("Enqueue");
  await page.fill("#payload", "1");
  await shop.whileStopped(async () => {
    await page.keyboard.press("Control+Enter");
    await see("Waiting for the program", "#enqueue");
    await page.keyboard.type("2");
    await page.keyboard.press("Control+Enter");
    assert.equal(await page.inputValue("#payload"), "1");
    await see("The program is not answering.");
  });
  await see("Enqueued a job on frozen.");
  assert.deepEqual(page.posts, ["/enqueue"]);
  await button("Live").waitFor();
  assert.ok(await page.isEditable("#payload"));
});

test("of four Redrives in quick turn, each that is ignored shows it", async (page) => {
  for (let number = 0; number < 4; number++) await deadLetter("emails", `quick-${number}`);
  await page.setViewportSize({ width: 1200, height: 900 });
  await page.goto("/queue?name=emails&show=dead");
  await pause();
  await page.clock.install();
  await button("Redrive", row("quick-0")).click({ trial: true });
  await page.clock.pauseAt(Date.now() + 60_000);
  await shop.whileStopped(async () => {
    for (let number = 0; number < 4; number++) {
      await button("Redrive", row(`quick-${number}`)).click({ force: true });
    }
  });
  await see("Redrove 1 dead letter.");
  await see("3 clicks were ignored");
  assert.deepEqual(page.posts, ["/redrive"]);
});
