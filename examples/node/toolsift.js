// Clients for both services, generated from the protos when this module loads.

import { join } from "node:path";
import grpc from "@grpc/grpc-js";
import { loadSync } from "@grpc/proto-loader";

const includeDirs = [join(import.meta.dirname, "../../protos")];
const definition = loadSync("toolsift/v1/gateway.proto", { includeDirs, defaults: true, oneofs: true });
const { SelectorService, GatewayService } = grpc.loadPackageDefinition(definition).toolsift.v1;
const plaintext = grpc.credentials.createInsecure();

export const selector = new SelectorService(process.env.SELECTOR ?? "127.0.0.1:50051", plaintext);
export const gateway = new GatewayService(process.env.GATEWAY ?? "127.0.0.1:50052", plaintext);
