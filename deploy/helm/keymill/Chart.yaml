apiVersion: v2
name: keymill
description: A self-hosted key management service, with coordinators and pinned workers on PostgreSQL
type: application
version: 1.1.0
appVersion: 1.1.0
keywords: [kms, encryption, transit]
