interface Resource {
  close(): void | Promise<void>;
}

/** What a server has opened. It is closed in reverse, since later parts use earlier ones. */
export class Resources {
  private readonly opened: Resource[] = [];

  add<Added extends Resource | undefined>(resource: Added): Added {
    if (resource) this.opened.push(resource);
    return resource;
  }

  /** One that fails does not keep the others open. The first failure is thrown at the end. */
  async close(): Promise<void> {
    const failures: unknown[] = [];
    for (const resource of this.opened.splice(0).reverse()) {
      try {
        await resource.close();
      } catch (error) {
        failures.push(error);
      }
    }
    if (failures.length > 0) throw failures[0];
  }
}
