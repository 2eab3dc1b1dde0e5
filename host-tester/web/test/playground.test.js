// The built site in a real browser, held against the built command line.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { createServer } from "node:http";
import { delimiter, extname, join } from "node:path";
import { after, test } from "node:test";
import { fileURLToPath } from "node:url";
import { chromium } from "playwright-core";

import { checkSettings, evaluate } from "../../../artifacts/web/podfence.js";

const root = fileURLToPath(new URL("../../..", import.meta.url));
const types = { ".html": "text/html", ".js": "text/javascript", ".css": "text/css", ".wasm": "application/wasm" };
const server = createServer((request, response) => {
  const file = join(root, "artifacts/web", request.url === "/" ? "index.html" : request.url);
  response.writeHead(200, { "Content-Type": types[extname(file)] ?? "application/json" }).end(readFileSync(file));
});
await new Promise((listening) => server.listen(0, "127.0.0.1", listening));
const site = `http://127.0.0.1:${server.address().port}/`;
const executablePath = process.env.PATH.split(delimiter).map((folder) => join(folder, "chromium")).find(existsSync);
const browser = await chromium.launch({ executablePath, args: ["--disable-quic"] });
after(() => browser.close().then(() => server.close()));

async function open(url = site, options = {}) {
  const page = await browser.newPage(options);
  page.on("pageerror", assert.ifError);
  await page.goto(url);
  await page.getByText("Result:").waitFor();
  return page;
}

async function edit(page, input, from, to, expectedStatus) {
  await page.fill(`#${input}`, (await page.inputValue(`#${input}`)).replace(from, to));
  await page.locator("#status", { hasText: expectedStatus }).waitFor();
}

function commandLine(recipe, ...flags) {
  const args = ["run", "-s", "settings.yaml", "namespaces.yaml", "app.yaml", ...flags];
  return execFileSync(process.env.PODFENCE, args, { cwd: join(root, "e2e/recipes", recipe), encoding: "utf8" });
}

test("it opens on an example that is already evaluated, with the Nodes before and after", async () => {
  const page = await open();
  assert.equal(await page.textContent("article h2"), "changed Pod shop/checkout");
  assert.deepEqual(await page.locator(".nodes tbody tr").allTextContents(), [
    "prod-1nodoes not tolerate env=prod:NoSchedulefits",
    "prod-2nodoes not tolerate env=prod:NoSchedulefits",
    "dev-1fitsnoneeds env=prod, and the node has env=dev",
  ]);
});

for (const recipe of readdirSync(join(root, "e2e/recipes"))) {
  test(`recipe ${recipe} gives the command line's result`, async () => {
    const page = await open();
    await page.selectOption("#recipes", recipe);
    const [expected] = JSON.parse(commandLine(recipe, "-o", "json")).results;
    const printedDiff = commandLine(recipe).split("\n").filter((line) => line.startsWith("    ")).map((line) => `${line.slice(4)}\n`);
    assert.deepEqual(await page.locator(".diff > *").allTextContents(), printedDiff);
    assert.deepEqual(await page.locator(".causes li").allTextContents(), expected.changes.map(({ what, cause }) => what + cause));

    const inputs = Object.fromEntries(new URLSearchParams(new URL(page.url()).hash.slice(1)));
    const [inNode] = evaluate(inputs).results;
    assert.deepEqual(inNode, { ...expected, source: "manifest:1", diff: inNode.diff, nodes: inNode.nodes });
  });
}

test("an edit changes the verdict without a request, and a link restores it", async () => {
  const page = await open();
  const requests = [];
  page.on("request", (request) => requests.push(request.url()));
  await edit(page, "manifest", "spec:", "# é & 100%\nspec:\n  nodeSelector: {env: dev}", "1 refused");
  assert.match(await page.textContent(".reason"), /the Pod has env=dev/);
  assert.deepEqual(requests, []);

  const other = await open(page.url());
  assert.equal(await other.inputValue("#manifest"), await page.inputValue("#manifest"));
  assert.equal(await other.textContent("#results"), await page.textContent("#results"));
});

test("a mistake is shown beside its editor, and the keyboard reaches its line", async () => {
  const page = await open();
  await edit(page, "settings", "compatibility", "compatability", "a mistake in the settings");
  assert.match(await page.textContent("#settings-problems"), /^Line 2 compatability: unknown key; did you mean "compatibility"/);
  assert.equal(await page.locator("article").count(), 0);
  await page.keyboard.press("Tab");
  await page.keyboard.press("Enter");
  await page.keyboard.type("phase: mutate");
  await page.getByText("1 changed").waitFor();
});

test("markup in a name is shown as text", async () => {
  const page = await open();
  const markup = "<img src=x onerror=alert(1)>";
  await page.fill("#nodes", JSON.stringify({ apiVersion: "v1", kind: "Node", metadata: { name: markup } }));
  await edit(page, "manifest", /name: checkout/g, `name: "${markup}"`, "1 changed");
  await page.locator("article h2", { hasText: markup }).waitFor();
  assert.equal(await page.textContent(".nodes tbody th"), markup);
  assert.equal(await page.locator("img").count(), 0);
});

test("it fits a phone, and follows the colour scheme", async () => {
  const backgrounds = new Set();
  for (const colorScheme of ["light", "dark"]) {
    const page = await open(site, { viewport: { width: 360, height: 700 }, colorScheme });
    assert.equal(await page.evaluate("document.documentElement.scrollWidth"), 360);
    backgrounds.add(await page.evaluate("getComputedStyle(document.body).backgroundColor"));
  }
  assert.equal(backgrounds.size, 2);
});

test("the API checks settings, and refuses what is not text", () => {
  assert.deepEqual(checkSettings("{}"), { valid: true, problem: null, warnings: [] });
  assert.deepEqual(checkSettings("\r\nphase: 1").problem, { line: 2, column: 1, message: "phase: expected a name, found a number" });
  assert.throws(() => evaluate({ manifest: {} }), /manifest must be YAML or JSON text/);
});
