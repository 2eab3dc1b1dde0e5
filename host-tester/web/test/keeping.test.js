// How the page keeps the user's text, and shares it.

import assert from "node:assert/strict";
import { readdirSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";

import { copied, deployment, editor, linkTo, open, paste, recipeFile, root, site, status, yaml } from "./browser.js";

async function noticeOnSharing(page, manifest) {
  await paste(page, "manifest", manifest);
  await page.locator("#notice:empty").waitFor({ state: "attached" });
  await page.getByRole("button", { name: "Copy link" }).click();
  return page.locator("#notice:not(:empty)").textContent();
}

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

test("a link with a Secret in it is copied only after a warning", async () => {
  const page = await open();
  await paste(page, "manifest", "apiVersion: v1\nkind: Secret\nstringData: {pin: hunter2}");
  await page.evaluate(() => navigator.clipboard.writeText("before"));
  await page.getByRole("button", { name: "Copy link" }).click();
  assert.match(await page.textContent("#notice"), /anyone with the link could read it/);
  assert.deepEqual([await page.evaluate(() => navigator.clipboard.readText()), page.url()], ["before", site]);
  assert.match(await copied(page, "Copy it anyway"), /hunter2/);
});

test("each text of the user's stays in the menu, through other edits and a reload", async () => {
  const page = await open();
  await paste(page, "manifest", yaml(deployment("first")));
  await page.selectOption("#recipes", "exclusive-teams");
  await paste(page, "manifest", yaml(deployment("second")));
  await page.selectOption("#recipes", "one-zone");
  await page.reload();
  await status(page, "Result:");
  for (const [label, hasText] of [["Your own", "first"], ["Your own 2", "second"]]) {
    await page.selectOption("#recipes", { label });
    await editor(page, "manifest").filter({ hasText }).waitFor();
  }
  assert.equal(await page.locator("#recipes option", { hasText: "Your own" }).count(), 2);
});

test("undoing a choice from the menu does not overwrite the chosen text", async () => {
  const page = await open();
  await paste(page, "manifest", yaml(deployment("first")));
  await page.selectOption("#recipes", "one-zone");
  await page.selectOption("#recipes", { label: "Your own" });
  await editor(page, "manifest").press("ControlOrMeta+z");
  await page.reload();
  await status(page, "Result:");
  await page.selectOption("#recipes", { label: "Your own" });
  await editor(page, "manifest").filter({ hasText: "first" }).waitFor();
});

test("text that the browser cannot store gets a warning, and stays in the menu", async () => {
  const page = await open();
  await paste(page, "manifest", yaml(deployment("small")));
  await paste(page, "manifest", `${yaml(deployment("first"))}\n# ${"x".repeat(6_000_000)}`);
  await page.selectOption("#recipes", "one-zone");
  assert.match(await page.textContent("#notice"), /a reload would lose it/);
  await page.selectOption("#recipes", { label: "Your own" });
  await page.locator(".result", { hasText: "first" }).waitFor();
});

test("an ordinary anchor in the address is no link", async () => {
  for (const anchor of ["results", "settings"]) {
    const page = await open(`${site}#${anchor}`);
    assert.deepEqual([await page.textContent(".result h2"), await page.textContent("#notice")], ["changed Pod shop/checkout", ""]);
  }
});

test("passwords are noticed in their usual forms, and references to them are not", async () => {
  const page = await open();
  const variable = (name, value = "hunter2") => `env:\n  - name: ${name}\n    value: ${value}`;
  for (const secret of [
    ...["AWS_SECRET_ACCESS_KEY", "SECRET_KEY", "DB_PASS", "PGPASSWORD", "apiKey", "DBPASS", "DB_PASSWORD2", "DB_PASSWORD # prod"].map((name) => variable(name)),
    variable("DATABASE_URL", "postgres://app:hunter2@db/shop"),
    '{"env": [{"value": "hunter2", "name": "GITHUB_TOKEN"}]}',
    "args: [--password=hunter2]",
    "args:\n  - --password\n  - hunter2",
    "command: DB_PASS=hunter2 ./run",
    "data: {adminPassword: hunter2}",
    'password: "#hunter2"',
  ]) {
    assert.match(await noticeOnSharing(page, secret), /anyone with the link could read it/, secret);
  }
  for (const harmless of [
    "automountServiceAccountToken: false",
    '{"automountServiceAccountToken": false, "password": "", "user": "app"}',
    "env:\n  - name: DB_PASS\n    valueFrom:\n      secretKeyRef: {name: db-secret, key: password}",
    "volumes: [{name: tls, secret: {secretName: tls}}]\nimagePullSecrets: [{name: pull}]",
    "args: [--password=$(DB_PASS), --token-file=/run/token, --bypass=yes]",
    variable("DATABASE_URL", "postgres://db:5432/shop"),
  ]) {
    assert.match(await noticeOnSharing(page, harmless), /^Copied the link. It holds the whole text/, harmless);
  }
  for (const recipe of readdirSync(join(root, "e2e/recipes"))) {
    await page.selectOption("#recipes", recipe);
    await copied(page, "Copy link");
  }
});

test("a link that is too long is copied only after a warning", async () => {
  const page = await open();
  assert.match(await noticeOnSharing(page, `# ${"x".repeat(2_400_000)}`), /too long to share: it has 2,40\d,\d+ characters/);
  assert.ok((await copied(page, "Copy it anyway")).length > 2_400_000);
});
