"""The Newton engine: any loss plus a penalty, stopped by the duality gap."""
