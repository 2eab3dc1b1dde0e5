// What the page shows, held against the built command line.

import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";

import { checkSettings, evaluate, reach, toYaml } from "../../../artifacts/web/podfence.js";
import { browser, copied, deployment, editor, linkTo, open, paste, recipeFile, root, site, status, yaml } from "./browser.js";

function commandLine(recipe, ...flags) {
  const cwd = join(root, "e2e/recipes", recipe);
  const files = ["namespaces.yaml", "app.yaml", "intruder.yaml"].filter((name) => existsSync(join(cwd, name)));
  return spawnSync(process.env.PODFENCE, ["run", "-s", "settings.yaml", ...files, ...flags], { cwd, encoding: "utf8" }).stdout;
}

test("it opens on an example that is already evaluated, with the Nodes before and after", async () => {
  const page = await open();
  assert.equal(await page.textContent(".result h2"), "changed Pod shop/checkout");
  assert.deepEqual(await page.locator(".nodes tbody tr").allTextContents(), [
    "prod-1, prod-2nodoes not tolerate env=prod:NoSchedulefits",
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
  assert.match(await page.locator(".witness p").first().textContent(), /wind-web can enter pool "tenants" through exception "<b>debug<\/b>"/);
  const witness = await page.textContent(".witness pre");
  assert.equal(witness, toYaml(reach(inputs).report.holes[0].witness));
  assert.match(witness, /^kind: Pod$/m);
  assert.match(await page.textContent(".witness li"), /^solar-1, with .*taint /);
  assert.deepEqual(evaluate({ ...inputs, manifest: witness }).results[0].nodes.filter((it) => it.after.length === 0).map((it) => it.name), ["solar-1"]);
  assert.match(reach({ settings, namespaces }).error, /there are no Nodes/);
  await page.close();
});

test("it says what was not judged, and does not take a misspelt key for the defaults", async () => {
  const rollout = { ...deployment("rollout"), apiVersion: "argoproj.io/v1alpha1", kind: "Rollout" };
  const page = await open(linkTo({ manifest: yaml(deployment("web"), rollout, { ...deployment("typo"), kind: "Deploymnet" }) }));
  assert.equal(await page.textContent("#status"), "Result: 2 with changed Pods, 1 not judged");
  assert.match(await page.textContent("#results"), /a misspelt Deployment.*The Deployment is stored as you wrote it/);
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

test("the settings can be copied and downloaded", async () => {
  const page = await open();
  await page.selectOption("#recipes", "exclusive-teams");
  const [download] = await Promise.all([page.waitForEvent("download"), page.click("#download")]);
  const settings = recipeFile("exclusive-teams", "settings.yaml");
  assert.deepEqual([download.suggestedFilename(), readFileSync(await download.path(), "utf8")], ["settings.yaml", settings]);
  assert.equal(await copied(page, "Copy settings"), settings);
  assert.equal(await page.locator("#next pre").last().textContent(), "podfence install -s settings.yaml");
});

test("a mistake in one Node is shown, and no verdict rests on the others alone", async () => {
  const node = (name) => `apiVersion: v1\nkind: Node\nmetadata:\n  name: ${name}\n  labels: {disk: ${name}}\n`;
  const manifest = yaml(deployment("web", { nodeSelector: { disk: "ssd" } }));
  const page = await open(linkTo({ manifest, nodes: node("hdd") }));
  assert.match(await page.textContent("#results"), /would stay Pending/);
  for (const [sound, slip, message] of [["ssd}", "ssd", /^Line \d+ /], ["Node", "Nod", /kind: Node/], ["labels", "lables", /did you mean metadata.labels/], ["  labels", "labels", /did you mean metadata.labels/]]) {
    await paste(page, "nodes", `${node("hdd")}---\n${node("ssd").replace(sound, slip)}`);
    await status(page, "Result: 1 with changed Pods, there is a mistake in the nodes");
    assert.match(await page.textContent("#nodes-problems"), message);
    assert.doesNotMatch(await page.textContent("#results"), /Pending|Where it can land/);
    await paste(page, "nodes", `${node("hdd")}---\n${node("ssd")}`);
    await page.locator(".nodes tr", { hasText: "ssdfitsfits" }).waitFor();
  }
});

test("alike Nodes share a row", async () => {
  const node = (_, index) => ({ apiVersion: "v1", kind: "Node", metadata: { name: `n${index}`, labels: { disk: index === 7 ? "hdd" : "ssd" } } });
  const page = await open(linkTo({ nodes: yaml(...Array.from({ length: 200 }, node)), manifest: yaml(deployment("web", { nodeSelector: { disk: "ssd" } })) }));
  assert.deepEqual(await page.locator(".nodes tbody th").allTextContents(), ["n0 and 198 more", "n7"]);
});

test("another recipe starts at its top, and a story goes once it no longer fits", async () => {
  const page = await open(site, { viewport: { width: 1200, height: 500 } });
  const scroll = (top) => page.locator(".output").evaluate((output, top) => (output.scrollBy(0, top), output.scrollTop), top);
  assert.ok((await scroll(300)) > 0);
  await page.selectOption("#recipes", "exclusive-teams");
  assert.equal(await scroll(0), 0);

  const story = await page.textContent("#summary");
  assert.ok(story);
  await paste(page, "settings", "{}");
  await page.locator("#summary:empty").waitFor({ state: "attached" });
  await editor(page, "settings").press("ControlOrMeta+z");
  await page.locator("#summary", { hasText: story }).waitFor();
  await page.goto(linkTo({ manifest: yaml(deployment("other")) }));
  await page.locator(".result", { hasText: "default/other" }).waitFor();
  assert.equal(await page.textContent("#summary"), "");
});

test("it says so if a part fails to load", async () => {
  for (const fail of [(route) => route.abort(), (route) => route.fulfill({ status: 404, body: "<p>Not found" })]) {
    for (const [file, message] of [["bindings_bg.wasm", "could not start"], ["editor.js", "could not start"], ["recipes.json", "recipes could not be loaded"]]) {
      const page = await browser.newPage();
      await page.route(site + file, fail);
      await page.goto(site);
      await page.locator("#bar", { hasText: message }).waitFor();
      await page.close();
    }
  }
});

test("on a phone, notices are in sight and the bar covers nothing at the end", async () => {
  const viewport = { width: 320, height: 568 };
  const page = await open(site, { viewport, isMobile: true, hasTouch: true });
  const isInSight = async (selector) => {
    const { x, y, width, height } = await page.locator(selector).boundingBox();
    return x >= 0 && y >= 0 && x + width <= viewport.width && y + height <= viewport.height + 1;
  };
  for (const recipe of readdirSync(join(root, "e2e/recipes"))) {
    await page.selectOption("#recipes", recipe);
    assert.equal(await page.evaluate("document.documentElement.scrollWidth"), viewport.width, recipe);
  }
  for (const button of ["Copy link", "Copy settings"]) {
    await copied(page, button);
    assert.ok((await isInSight("#notice")) && (await isInSight("#status")), button);
  }
  await page.evaluate("scrollTo(0, document.documentElement.scrollHeight)");
  const [card, bar] = [await page.locator("#next").boundingBox(), await page.locator("#bar").boundingBox()];
  assert.ok(card.y + card.height <= bar.y);
  await page.getByRole("button", { name: "Close" }).tap();
  assert.equal(await page.textContent("#notice"), "");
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
