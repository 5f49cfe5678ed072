// One shop and one browser for all the tests, and a fresh page for each.

const assert = require("node:assert/strict");
const { spawn } = require("node:child_process");
const { once } = require("node:events");
const runner = require("node:test");
const { chromium } = require("playwright-core");

let browser, page;

const shop = {
  async open(port = new URL(this.url).port) {
    this.process = spawn(process.env.SHOP, [port], { stdio: ["ignore", "pipe", "ignore"] });
    const [line] = await once(this.process.stdout, "data");
    [this.url] = line.toString().match(/http:\S+/);
  },
  async close() {
    this.process.kill("SIGKILL");
    await once(this.process, "exit");
  },
  // Stops it as a debugger does.
  async whileStopped(steps) {
    this.process.kill("SIGSTOP");
    await steps().finally(() => this.process.kill("SIGCONT"));
  },
};

runner.before(async () => {
  await shop.open(0);
  browser = await chromium.launch({ executablePath: process.env.CHROMIUM });
});
runner.after(async () => {
  await shop.close();
  await browser?.close();
});

// `page.posts` has the path of each action that the page has sent.
function test(name, steps) {
  runner.test(name, async (context) => {
    page = await browser.newPage({ baseURL: shop.url, viewport: { width: 1200, height: 500 } });
    context.after(() => page.close());
    const scriptErrors = [];
    page.on("pageerror", (error) => scriptErrors.push(error));
    page.posts = [];
    page.on("request", (request) => {
      if (request.method() === "POST") page.posts.push(new URL(request.url()).pathname);
    });
    await steps(page, context);
    assert.deepEqual(scriptErrors, []);
  });
}

const see = (text, where = "body") =>
  page.locator(where).getByText(text).filter({ visible: true }).first().waitFor();
const row = (text) => page.locator("#jobs tbody tr", { hasText: text });
const button = (name, within = page) => within.getByRole("button", { name, exact: true });

// As a person would, it tries again if the page says that the button had just moved.
async function press(name, within = page) {
  const missed = page.getByText("changed just as you clicked");
  do {
    await missed.evaluateAll((notes) => notes.forEach((note) => note.remove()));
    await button(name, within).click();
  } while (await missed.count());
  await page.mouse.move(0, 0);
}

const answer = (choice) => press(choice, page.getByRole("alertdialog"));

// Does what the page does each second, and waits for it.
const refresh = () => page.evaluate(() => import("/live.js").then((live) => live.refresh()));

// So that the page changes only when the test refreshes it, or acts.
async function pause() {
  await press("Live");
  await refresh();
}

// What someone else does meanwhile, in another window.
const elsewhere = {
  read: async (path) => (await fetch(new URL(path, shop.url))).text(),
  async post(address, form) {
    const request = { method: "POST", body: new URLSearchParams(form), headers: { origin: shop.url.slice(0, -1) } };
    return fetch(new URL(address, shop.url), request);
  },
};

async function enqueue(queue, payload, more = {}) {
  const run = (await elsewhere.read("/other")).match(/data-run="(\w+)"/)?.[1];
  const response = await elsewhere.post("/enqueue", { run, queue, create: queue, payload, ...more });
  assert.equal(response.status, 200);
  return (await response.json()).link;
}

async function until(condition) {
  const deadline = Date.now() + 30_000;
  while (!(await condition())) {
    assert.ok(Date.now() < deadline, `this never became true: ${condition}`);
    await new Promise((resolve) => setTimeout(resolve, 20));
  }
}

// No typed job decodes from text, so on the queues of those it dies at once, and after each redrive.
async function deadLetter(queue, payload) {
  const link = await enqueue(queue, payload);
  await until(async () => (await elsewhere.read(link)).includes("ended as a dead letter"));
  return link;
}

async function hoursOnClock() {
  return Number((await elsewhere.read("/other")).match(/class="clock"[^>]*>(\d+):/)[1]);
}

module.exports = {
  ...{ answer, button, pause, press, refresh, row, see, test, until },
  ...{ deadLetter, elsewhere, enqueue, hoursOnClock, shop },
};
