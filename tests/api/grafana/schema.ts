// Grafana's types for a dashboard, with each kind of panel tied to its own options.
import type { Dashboard, Panel, RowPanel } from "@grafana/schema";
import type * as stat from "@grafana/schema/dist/esm/raw/composable/stat/panelcfg/x/StatPanelCfg_types.gen";
import type * as table from "@grafana/schema/dist/esm/raw/composable/table/panelcfg/x/TablePanelCfg_types.gen";
import type * as series from "@grafana/schema/dist/esm/raw/composable/timeseries/panelcfg/x/TimeSeriesPanelCfg_types.gen";

// JSON holds an enum's value, which TypeScript will not take for the enum.
type AsJson<T> = T extends string ? `${T}` : T extends object ? { [K in keyof T]: AsJson<T[K]> } : T;

// Grafana fills in the options that a panel leaves out.
type Kind<Type, Options, Custom = never> = Omit<Panel, "type" | "options" | "fieldConfig"> & {
  type: Type;
  options: Partial<Options>;
  fieldConfig: {
    defaults: Omit<NonNullable<Panel["fieldConfig"]>["defaults"], "custom"> & { custom?: Partial<Custom> };
    overrides: NonNullable<Panel["fieldConfig"]>["overrides"];
  };
};

export type Checked = AsJson<
  Omit<Dashboard, "panels"> & {
    panels: Array<
      | RowPanel
      | Kind<"stat", stat.Options>
      | Kind<"table", table.Options, table.FieldConfig>
      | Kind<"timeseries", series.Options, series.FieldConfig>
    >;
  }
>;
