apiVersion: v2
name: keymill
description: A self-hosted key management service, with coordinators and pinned workers on PostgreSQL
type: application
version: 1.0.0
appVersion: 1.0.0
keywords: [kms, encryption, transit]
