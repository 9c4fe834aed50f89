# The fields that many kinds of connection have. A description lists these by name alone.
base_url: {label: Base URL, is_address: true, description: "Where requests go."}
url: {label: URL, is_address: true, description: "The server's address."}
ca: {label: Certificate of a private authority, multiline: true, description: "The PEM text of the authority that signed the server's certificate."}
username: {label: User name, description: "Who signs in."}
password: {label: Password, secret: true, description: "The user's password."}
token: {label: Token, secret: true, description: "An access token, which you replace yourself when it expires."}
token_url: {label: Token URL, is_address: true, description: "Where the OAuth provider gives tokens."}
authorize_url: {label: "Consent page's URL, to authorise in a browser", description: "The OAuth provider's consent page."}
client_id: {label: Client ID, description: "The id of your OAuth client."}
client_secret: {label: Client secret, secret: true, description: "The secret of your OAuth client."}
refresh_token: {label: Refresh token, secret: true, description: "One that you already have for that client, instead of authorising."}
scope: {label: Scope, description: "The OAuth scope to ask for."}
audience: {label: Audience, description: "The OAuth audience to ask for."}
