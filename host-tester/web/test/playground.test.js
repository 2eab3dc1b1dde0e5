// The built site in a real browser, held against the built command line.

import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { createServer } from "node:http";
import { delimiter, extname, join } from "node:path";
import { after, test } from "node:test";
import { fileURLToPath } from "node:url";
import { chromium } from "playwright-core";

import { checkSettings, evaluate, reach } from "../../../artifacts/web/podfence.js";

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
  const page = await browser.newPage({ permissions: ["clipboard-read", "clipboard-write"], ...options });
  page.on("pageerror", assert.ifError);
  page.on("request", (request) => assert.ok(request.url().startsWith(site), request.url()));
  await page.goto(url);
  await status(page, "Result:");
  return page;
}

const status = (page, hasText) => page.locator("#status", { hasText }).waitFor();
const editor = (page, input) => page.locator(`#${input} .cm-content`);
const recipeFile = (recipe, name) => readFileSync(join(root, "e2e/recipes", recipe, name), "utf8");
const linkTo = (inputs) => `${site}#${new URLSearchParams({ settings: "", namespaces: "", manifest: "", nodes: "", ...inputs })}`;
const yaml = (...objects) => objects.map((object) => JSON.stringify(object)).join("\n---\n");
const podSpec = (spec) => ({ containers: [{ name: "app", image: "app:1" }], ...spec });
const deployment = (name, spec) => ({ apiVersion: "apps/v1", kind: "Deployment", metadata: { name }, spec: { template: { spec: podSpec(spec) } } });

async function paste(page, input, text) {
  await editor(page, input).focus();
  await page.keyboard.press("ControlOrMeta+A");
  await page.evaluate((text) => navigator.clipboard.writeText(text), text);
  await page.keyboard.press("ControlOrMeta+V");
}

async function copied(page, button) {
  await page.getByRole("button", { name: button }).click();
  await page.locator("#notice", { hasText: "Copied" }).waitFor();
  return page.evaluate(() => navigator.clipboard.readText());
}

function commandLine(recipe, ...flags) {
  const cwd = join(root, "e2e/recipes", recipe);
  const files = ["namespaces.yaml", "app.yaml", "intruder.yaml"].filter((name) => existsSync(join(cwd, name)));
  return spawnSync(process.env.PODFENCE, ["run", "-s", "settings.yaml", ...files, ...flags], { cwd, encoding: "utf8" }).stdout;
}

test("it opens on an example that is already evaluated, with the Nodes before and after", async () => {
  const page = await open();
  assert.equal(await page.textContent(".result h2"), "changed Pod shop/checkout");
  assert.deepEqual(await page.locator(".nodes tbody tr").allTextContents(), [
    "prod-1nodoes not tolerate env=prod:NoSchedulefits",
    "prod-2nodoes not tolerate env=prod:NoSchedulefits",
    "dev-1fitsnoneeds env=prod, and the node has env=dev",
  ]);
});

for (const recipe of readdirSync(join(root, "e2e/recipes"))) {
  test(`recipe ${recipe} says what it shows, and gives the command line's result`, async () => {
    const page = await open();
    await page.selectOption("#recipes", recipe);
    assert.ok(recipeFile(recipe, "suite.yaml").replaceAll("\n# ", " ").startsWith(`# ${await page.textContent("#summary")}\n`));
    const expected = JSON.parse(commandLine(recipe, "-o", "json")).results;
    const printedDiff = commandLine(recipe).split("\n").filter((line) => /^ {4}([-+ ] |\.{3}$)/.test(line)).map((line) => `${line.slice(4)}\n`);
    assert.deepEqual(await page.locator(".diff > *").allTextContents(), printedDiff);
    assert.deepEqual(await page.locator(".causes li").allTextContents(), expected[0].changes.map(({ what, cause }) => what + cause));
    const intruders = expected.filter(({ name }) => name === "intruder");
    assert.deepEqual(await page.locator(".reason").allTextContents(), intruders.map(({ message }) => message));

    const inputs = Object.fromEntries(new URLSearchParams(new URL(await copied(page, "Copy link")).hash.slice(1)));
    const [inNode] = evaluate(inputs).results;
    assert.deepEqual(inNode, { ...expected[0], source: "manifest:1", diff: inNode.diff, nodes: inNode.nodes });
    await page.close();
  });
}

test("the grid marks a hole, and choosing it shows a Pod that gets through", async () => {
  const [settings, namespaces, nodes] = ["settings", "namespaces", "nodes"].map((name) => recipeFile("many-tenants", `${name}.yaml`));
  const closed = await open(linkTo({ settings, namespaces, nodes }));
  assert.deepEqual(await closed.locator(".grid tbody tr").allTextContents(), ["solar-webnoyesno", "wind-webnonoyes"]);
  assert.match(await closed.textContent("#reach"), /No tenant reaches another's Nodes/);
  await closed.close();

  const exception = "exceptions: [{name: <b>debug</b>, namespaces: [wind-*], podSelector: {matchLabels: {debug: 'on'}}}]\n";
  const inputs = { settings: exception + settings, namespaces, nodes };
  const page = await open(linkTo(inputs));
  await page.getByRole("button", { name: "intrusion" }).click();
  assert.match(await page.textContent(".witness p"), /wind-web can enter pool "tenants" through exception "<b>debug<\/b>"/);
  const witness = await page.textContent(".witness pre");
  assert.deepEqual(JSON.parse(witness), reach(inputs).report.holes[0].witness);
  assert.deepEqual(evaluate({ ...inputs, manifest: witness }).results[0].nodes.filter((it) => it.after.length === 0).map((it) => it.name), ["solar-1"]);
  assert.match(reach({ settings, namespaces }).error, /there are no Nodes/);
  await page.close();
});

test("an edit changes the verdict without a request, and a link restores it", async () => {
  const page = await open();
  const requests = [];
  page.on("request", (request) => requests.push(request.url()));
  await paste(page, "manifest", recipeFile("annotations", "app.yaml").replace("spec:", "# é & 100%\nspec:\n  nodeSelector: {env: dev}"));
  await status(page, "1 refused");
  assert.match(await page.textContent(".reason"), /the Pod has env=dev/);
  assert.deepEqual([requests, page.url()], [[], site]);

  const link = await copied(page, "Copy link");
  const other = await open(link);
  assert.match(await editor(other, "manifest").textContent(), /é & 100%/);
  assert.equal(await other.textContent("#results"), await page.textContent("#results"));
  assert.equal(await other.textContent("#notice"), "");
  for (const cut of [link.slice(0, -10), link.slice(0, site.length + 20), linkTo({}).replace("&nodes=", "")]) {
    assert.match(await (await open(cut)).textContent("#notice"), /cut short/);
  }
  assert.equal(await (await open(linkTo({ manifest: yaml(deployment("old")) }))).textContent("#notice"), "");
});

test("typed text can be had back by reload, Back, the menu and undo", async () => {
  const page = await open();
  const isBack = () => editor(page, "manifest").filter({ hasText: "precious" }).waitFor();
  const overwrite = async () => {
    await page.focus("#recipes");
    await page.keyboard.press("ArrowDown");
    await editor(page, "manifest").filter({ hasText: "checkout" }).waitFor();
  };
  await paste(page, "manifest", yaml(deployment("precious")));
  await page.reload();
  await isBack();
  for (const recover of [() => page.goBack(), () => page.selectOption("#recipes", ""), () => editor(page, "manifest").press("ControlOrMeta+z")]) {
    await overwrite();
    await recover();
    await isBack();
  }
});

test("it says what was not judged, and does not take a misspelt key for the defaults", async () => {
  const rollout = { ...deployment("rollout"), apiVersion: "argoproj.io/v1alpha1", kind: "Rollout" };
  const page = await open(linkTo({ manifest: yaml(deployment("web"), rollout, { ...deployment("typo"), kind: "Deploymnet" }) }));
  assert.equal(await page.textContent("#status"), "Result: 2 with changed Pods, 1 not judged");
  assert.match(await page.textContent("#results"), /did you mean Deployment\?.*The Deployment is stored as you wrote it/);
  await paste(page, "settings", "kind: ClusterAdmissionPolicy\nspec:\n  setings: {}");
  await status(page, "a mistake in the settings");
  assert.match(await page.textContent("#settings-problems"), /^Line 3 .*did you mean "settings"/);
});

test("Nodes are shown with their devices and preferences, and a Pod that fits none is flagged", async () => {
  const page = await open();
  await page.selectOption("#recipes", "gpu-nodes");
  assert.match(await page.locator(".result", { hasText: "trainer" }).locator("tr", { hasText: "general-1" }).textContent(), /^general-1noneeds nvidia.com\/gpu/);

  const nodes = yaml(...["ssd", "hdd"].map((disk) => ({ apiVersion: "v1", kind: "Node", metadata: { name: disk, labels: { disk } } })));
  const preferred = [{ weight: 1, preference: { matchExpressions: [{ key: "disk", operator: "In", values: ["ssd"] }] } }];
  const keen = deployment("keen", { affinity: { nodeAffinity: { preferredDuringSchedulingIgnoredDuringExecution: preferred } } });
  const other = await open(linkTo({ nodes, manifest: yaml(keen, deployment("choosy", { nodeSelector: { disk: "nvme" } })) }));
  assert.match(await other.textContent(".result"), /^fits no Node Deployment default\/choosy.*would stay Pending/);
  assert.deepEqual(await other.locator(".result:last-child tbody tr").allTextContents(), ["ssdfitsfits, and is preferred", "hddfitsfits"]);
});

test("a mistake is marked on its own line, and the keyboard reaches it", async () => {
  const page = await open(linkTo({ settings: `${"# a comment\n".repeat(67)}compatability: safe`, manifest: yaml(deployment("web")) }));
  assert.match(await page.textContent("#settings-problems"), /^Line 68 compatability: unknown key; did you mean "compatibility"/);
  assert.equal(await page.locator(".result").count(), 0);
  await editor(page, "settings").press("Tab");
  await page.keyboard.press("Enter");
  await page.waitForFunction(() => {
    const [line, box] = [".cm-lintRange-error", ".cm-scroller"].map((part) => globalThis.document.querySelector(`#settings ${part}`)?.getBoundingClientRect());
    return line && line.top >= box.top && line.bottom <= box.bottom;
  });
  await page.keyboard.type("phase: mutate");
  await status(page, "1 with changed Pods");

  const namespaces = "apiVersion: v1\nkind: Namespace\nmetadata:\n  name: a\n  annotations:\n    scheduler.alpha.kubernetes.io/defaultTolerations: '[{'\n";
  const other = await open(linkTo({ settings: "plugins: [AlwaysPullImages\nphase: mutate", namespaces }));
  assert.match(await other.textContent("#settings-problems"), /^Line 1 /);
  assert.match(await other.locator("#namespaces .cm-line:has(.cm-lintRange-warning)").textContent(), /defaultTolerations/);
  assert.match(await other.textContent("#namespaces-problems"), /^Line 6 /);
});

test("one refusal among 300 comes first, and is one tap away on a phone", async () => {
  const all = Array.from({ length: 300 }, (_, index) => deployment(`app-${index}`, index === 250 ? { nodeName: "n1" } : {}));
  const page = await open(linkTo({ settings: "denyNodeName: true", manifest: yaml(...all) }), { viewport: { width: 360, height: 700 } });
  await page.getByRole("button", { name: "Show" }).click();
  const first = page.locator(".result h2").first();
  const { y } = await first.boundingBox();
  assert.deepEqual([await first.textContent(), y >= 0 && y < 100], ["refused Deployment default/app-250", true]);
});

test("a link with a Secret in it is copied only after a warning", async () => {
  const page = await open();
  await paste(page, "manifest", "apiVersion: v1\nkind: Secret\nstringData: {pin: hunter2}");
  await page.evaluate(() => navigator.clipboard.writeText("before"));
  await page.getByRole("button", { name: "Copy link" }).click();
  assert.match(await page.textContent("#notice"), /anyone with the link could read it/);
  assert.deepEqual([await page.evaluate(() => navigator.clipboard.readText()), page.url()], ["before", site]);
  assert.match(await copied(page, "Copy it anyway"), /hunter2/);
});

test("the settings can be copied and downloaded", async () => {
  const page = await open();
  await page.selectOption("#recipes", "exclusive-teams");
  const [download] = await Promise.all([page.waitForEvent("download"), page.click("#download")]);
  const settings = recipeFile("exclusive-teams", "settings.yaml");
  assert.deepEqual([download.suggestedFilename(), readFileSync(await download.path(), "utf8")], ["settings.yaml", settings]);
  assert.equal(await copied(page, "Copy settings"), settings);
});

test("markup in a name is shown as text", async () => {
  const markup = "<img src=x onerror=alert(1)>";
  const page = await open(linkTo({ manifest: yaml(deployment(markup)), nodes: yaml({ apiVersion: "v1", kind: "Node", metadata: { name: markup } }) }));
  await page.locator(".result h2", { hasText: markup }).waitFor();
  assert.equal(await page.textContent(".nodes tbody th"), markup);
  assert.equal(await page.locator("img[src=x]").count(), 0);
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
