// What must be visible, and legible.

const assert = require("node:assert/strict");
const { enqueue, pause, see, test } = require("./support.cjs");

// Whether all of the text is painted inside the window, and is not cut off by anything around it.
function isWhollyVisible(locator) {
  return locator.evaluate((node) => {
    node.scrollIntoView({ block: "center" });
    for (let around = node; around; around = around.parentElement) around.scrollLeft = 0;
    const text = document.createRange();
    text.selectNodeContents(node);
    return [...text.getClientRects()].every(({ left, right, top, bottom }) =>
      [left + 3, right - 3].every((x) => node.contains(document.elementFromPoint(x, (top + bottom) / 2))),
    );
  });
}

test("a line that is copied from a job's page finds it, and the match shows on a phone", async (page) => {
  const job = { note: "x".repeat(300), email: "özlem@example.com", last: true };
  await page.goto(await enqueue("copied", JSON.stringify(job)));
  const line = (await page.innerText(".payload")).split("\n")[2];
  assert.equal(line.trim(), '"email": "özlem@example.com",');
  await page.setViewportSize({ width: 375, height: 700 });
  await page.fill("#search", line);
  await page.keyboard.press("Enter");
  await page.waitForURL(/search/);
  const mark = page.locator("mark");
  assert.equal(await mark.textContent(), '"email":"özlem@example.com",');
  assert.ok(await isWhollyVisible(mark));
});

test("long names can be told apart, and nothing is wider than a phone", async (page) => {
  const name = `${"billing.invoices.".repeat(4)}europe`;
  const job = await enqueue(name, "x");
  for (const width of [1200, 375]) {
    await page.setViewportSize({ width, height: 700 });
    await page.goto("/");
    await pause();
    assert.ok(await isWhollyVisible(page.locator("#queues tbody").getByRole("link", { name })), `at ${width}`);
  }
  for (const path of ["/", `/queue?name=${name}`, job, "/search?q=billing"]) {
    await page.goto(path);
    assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 375, path);
  }
});

test("the clock has a label, and a plot has a scale", async (page) => {
  for (let count = 0; count < 7; count++) await enqueue("plotted", "");
  await page.goto("/");
  await see("Clock", "#controls");
  await see("0–7", '#queues tr[data-key="plotted"]');
  await see(/^0–\d+\/s$/, '#queues tr[data-key="orders"]');
});

for (const colorScheme of ["light", "dark"]) {
  test(`zeros are legible, and a trouble has no section's colour, in the ${colorScheme}`, async (page) => {
    await page.emulateMedia({ colorScheme });
    await enqueue("unread", "");
    await page.goto("/");
    const channels = async (selector, property) => {
      const node = page.locator(selector).first();
      const colour = await node.evaluate((node, property) => getComputedStyle(node)[property], property);
      return colour.match(/[\d.]+/g).map(Number);
    };
    const luminance = ([red, green, blue]) => {
      const linear = (channel) => ((channel / 255 + 0.055) / 1.055) ** 2.4;
      return 0.2126 * linear(red) + 0.7152 * linear(green) + 0.0722 * linear(blue) + 0.05;
    };
    const contrast =
      luminance(await channels("#queues .zero", "color")) / luminance(await channels("#queues", "backgroundColor"));
    assert.ok(Math.max(contrast, 1 / contrast) >= 4.5, `the contrast is ${contrast}`);

    const trouble = await channels('#queues tr[data-key="unread"] .badge', "backgroundColor");
    assert.ok(trouble.length === 3 && Math.max(...trouble) - Math.min(...trouble) < 24, `${trouble} is not a grey`);
  });
}
