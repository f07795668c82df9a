/** The JupyterLab and Notebook plugin. It only wires the parts together. */

import {
  ILayoutRestorer,
  type JupyterFrontEnd,
  type JupyterFrontEndPlugin,
} from "@jupyterlab/application";
import { ICommandPalette } from "@jupyterlab/apputils";
import { URLExt } from "@jupyterlab/coreutils";
import { INotebookTracker, type NotebookPanel } from "@jupyterlab/notebook";
import { ServerConnection } from "@jupyterlab/services";
import { ISettingRegistry } from "@jupyterlab/settingregistry";
import { IStatusBar } from "@jupyterlab/statusbar";
import { type Fetcher, Poller } from "../view/poller";
import { Store } from "../view/store";
import { reportCrashes } from "./crashes";
import { kernelOf, recordNewKernels, revealCell, startRecording } from "./kernels";
import { addRenderer } from "./outputs";
import { memoryIcon, Sidebar } from "./sidebar";
import { createStatusItem } from "./status-item";
import { Watch } from "./watch";

const PLUGIN_ID = "jupyter-memmagic:plugin";
const OPEN = "memmagic:open";

async function activate(
  app: JupyterFrontEnd,
  notebooks: INotebookTracker,
  registry: ISettingRegistry,
  restorer: ILayoutRestorer | null,
  palette: ICommandPalette | null,
  statusBar: IStatusBar | null,
): Promise<void> {
  const server = app.serviceManager.serverSettings;
  const fetcher: Fetcher = (path, signal) =>
    ServerConnection.makeRequest(
      `${URLExt.join(server.baseUrl, "memmagic")}/${path}`,
      { signal },
      server,
    );
  let settings: ISettingRegistry.ISettings | null = null;
  const setting = (name: string) => settings?.composite[name] === true;
  const store = new Store(null);
  const poller = new Poller(store, fetcher);
  const watches = new WeakMap<NotebookPanel, Watch>();
  const open = () => void app.commands.execute(OPEN);

  const setPace = () => {
    const inStatusBar = statusBar && setting("showInStatusBar");
    poller.setPace(sidebar.isDrawing ? "watched" : inStatusBar ? "background" : "off");
  };
  const sidebar: Sidebar = new Sidebar(
    store,
    {
      record: () => startRecording(kernelOf(notebooks.currentWidget)),
      open: (path) => void app.commands.execute("docmanager:open", { path }),
      reveal: (cell) => {
        const panel = notebooks.currentWidget;
        if (panel && !panel.isVisible) app.shell.activateById(panel.id);
        if (panel) revealCell(panel, cell);
      },
    },
    setPace,
  );
  const followActive = (fate: Store["fate"] = null) => {
    const panel = notebooks.currentWidget;
    store.follow(kernelOf(panel)?.id ?? null, fate);
    sidebar.dock((panel && watches.get(panel)?.docked) ?? null);
    poller.refresh();
  };
  const adopt = (panel: NotebookPanel) => {
    addRenderer(panel, open);
    reportCrashes(panel, fetcher, (findings) => {
      if (panel !== notebooks.currentWidget) return;
      store.obituary = findings;
      store.notify();
    });
    recordNewKernels(panel, () => setting("recordNewKernels"));
    const changed = (show: boolean) => {
      if (panel === notebooks.currentWidget && kernelOf(panel)) followActive();
      else if (panel === notebooks.currentWidget) sidebar.dock(null);
      if (show) open();
    };
    watches.set(panel, new Watch(panel, fetcher, changed));
    panel.sessionContext.kernelChanged.connect((_, { oldValue, newValue }) => {
      if (panel === notebooks.currentWidget)
        followActive(oldValue && !newValue ? "shut down" : null);
    });
    panel.sessionContext.statusChanged.connect((_, status) => {
      if (panel !== notebooks.currentWidget) return;
      if (status === "restarting") [store.fate, store.obituary] = ["restarted", []];
      if (status === "autorestarting") store.fate = "died";
    });
  };

  notebooks.forEach(adopt);
  notebooks.widgetAdded.connect((_, panel) => adopt(panel));
  notebooks.currentChanged.connect(() => followActive());
  app.shell.add(sidebar, "right", { rank: 50 });
  restorer?.add(sidebar, "memmagic-sidebar");
  app.commands.addCommand(OPEN, {
    label: "Show Memory Sidebar",
    icon: (args) => (args.isPalette ? undefined : memoryIcon),
    execute: () => {
      if (!sidebar.parent) app.shell.add(sidebar, "right", { rank: 50 });
      // Notebook 7 keeps its side panel closed until told otherwise.
      (app.shell as { expandRight?: (id: string) => void }).expandRight?.(sidebar.id);
      if (!sidebar.isVisible) app.shell.activateById(sidebar.id);
    },
  });
  palette?.addItem({ command: OPEN, category: "Memory", args: { isPalette: true } });

  settings = await registry.load(PLUGIN_ID);
  settings.changed.connect(setPace);
  statusBar?.registerStatusItem(PLUGIN_ID, {
    item: createStatusItem(store, open),
    align: "left",
    rank: 3,
    isActive: () => setting("showInStatusBar"),
    activeStateChanged: settings.changed,
  });
  setPace();
}

const plugin: JupyterFrontEndPlugin<void> = {
  id: PLUGIN_ID,
  description: "Live host and GPU memory in the sidebar.",
  autoStart: true,
  requires: [INotebookTracker, ISettingRegistry],
  optional: [ILayoutRestorer, ICommandPalette, IStatusBar],
  activate,
};

export default plugin;
